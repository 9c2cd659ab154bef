"""Settings that are each valid, but do not go together."""

import re
from collections.abc import Iterator
from itertools import combinations

from monitor.config.settings import OWN, Config, LabelFeed, LabelSource
from monitor.time import format_duration


def conflicts(config: Config) -> Iterator[str]:
    yield from _models(config)
    yield from _retention(config)
    yield from _paths(config)
    if config.labels:
        yield from _labels(config, config.labels)
    yield from _words(config, "")
    if config.decisions and config.flagged_values:
        yield "flagged_values is short for decisions: remove it, and list each word in decisions."
    if len({word.strip().casefold() for word in config.decisions}) < len(config.decisions):
        yield "decisions must name each word once. Case makes no difference."
    if len(set(config.segments)) < len(config.segments) or "" in config.segments:
        yield "segments must name each field once."
    if config.fields.entity in config.segments:
        yield "fields.entity is never shown, so it cannot be one of the segments."
    if bool(config.rates) != bool(config.fields.currency):
        yield (
            "fields.currency and rates go together, as in --set fields.currency=currency "
            "--set rates.EUR=1 --set rates.GBP=1.16"
        )
    if config.auth and bool(config.auth.token) == bool(config.auth.token_file):
        yield "auth needs either auth.token, which may not be empty, or auth.token_file."
    host, _, port = config.listen.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        yield "listen must be HOST:PORT, such as 127.0.0.1:9108."


def _models(config: Config) -> Iterator[str]:
    prefixed = {"": config} | {f"models.{name}.": own for name, own in config.models.items()}
    if not config.fields.version and any(own.version for own in config.fields_by_model.values()):
        yield "models.NAME.fields.version needs fields.version too."
    for prefix, own in prefixed.items():
        if any(config.moment(span.start) >= config.moment(span.end) for span in own.alerts.ignore):
            yield f"each period in {prefix}alerts.ignore needs a `to` later than its `from`."
        if (own.alerts.min_flag_rate or 0) >= (own.alerts.max_flag_rate or 2):
            yield f"{prefix}alerts.min_flag_rate must be less than max_flag_rate."
        thresholds = (own.threshold, *own.report_thresholds)
        if own.score_scale == "probability" and not all(0 <= t <= 1 for t in thresholds):
            yield (
                f"{prefix}threshold and report_thresholds must lie from 0 to 1 for probabilities. "
                f"If scores run to 1,000, add --set {prefix}multiply.score=0.001 and give 0.2 for "
                f"200. For a scale with no top, add --set {prefix}score_scale=raw"
            )


def _paths(config: Config) -> Iterator[str]:
    sources = config.label_sources.values()
    roles = (config.fields, *config.fields_by_model.values(), *(own.fields for own in sources))
    paths = {path for own in roles for _, path in own}
    for path in sorted(paths.union(config.segments, *(own.where for own in sources))):
        if path.count("[*]") > 1:
            yield f"{path} can have [*] only once. Pick one item of the other list, as with [0]."


def _retention(config: Config) -> Iterator[str]:
    reach = config.longest_window + (config.maturity or 0)
    if reach > config.retention:
        needed = format_duration(reach)
        yield f"retention must cover the longest window and maturity: --set retention={needed}"


def _words(own: Config | LabelSource, prefix: str) -> Iterator[str]:
    both = f"{prefix}positive_label and negative_label"
    if (own.positive_label is None) != (own.negative_label is None):
        yield f"{both} go together, so that nothing is guessed: set both."
    elif own.positive_label is not None and own.positive_label == own.negative_label:
        yield f"{both} must differ."


def _sources(config: Config, labels: LabelFeed) -> Iterator[str]:
    if labels.sources and labels.topics:
        yield "labels.topics is short for one source: move it into one of labels.sources."
    for name, own in labels.sources.items():
        prefix = f"labels.sources.{name}"
        yield from _words(own, f"{prefix}.")
        if name == OWN or not re.fullmatch(r"[\w-]{1,64}", name):
            yield f"{prefix} needs another name, of letters, digits, _ and -, and not `{OWN}`."
        if own.topics and own.path:
            yield f"{prefix} takes topics or a path. For both, make two sources."
        if re.match(r"(s3|gs|gcs)://[^/]*@", own.path or ""):
            yield f"{prefix}.path is no place for credentials: give them as variables."
    for (name, own), (other, its) in combinations(config.label_sources.items(), 2):
        named = labels.sources[name].topics or labels.sources[other].topics
        if named and set(own.topics) & set(its.topics) and own.is_like(its):
            yield f"The sources {name} and {other} share a topic: tell their rows apart by `where`."


def _labels(config: Config, labels: LabelFeed) -> Iterator[str]:
    yield from _sources(config, labels)
    if labels.unlabelled == "legit" and config.maturity is None:
        yield (
            "labels.unlabelled: legit needs maturity, the time after which silence means not "
            "fraud: add --set maturity=60d or the like."
        )
    if labels.unlabelled == "legit" and labels.flagged is None and not config.decisions:
        yield (
            "labels.unlabelled: legit needs to know what happens to flagged transactions: "
            "add --set labels.flagged=allowed|blocked|sampled, or a `decisions` section."
        )
    if labels.retention and labels.retention < (config.maturity or 0):
        yield "labels.retention must be at least maturity, or labels would miss their predictions."
