"""The meaning of scores, decisions and labels."""

import numpy as np

from monitor.arrays import Bools, Floats, Ints
from monitor.config.settings import Config, LabelSource
from monitor.events.batch import Text
from monitor.events.policy import Policy
from monitor.events.reader import ColumnReader, per_model
from monitor.events.values import INVALID, NO, UNANSWERED, YES, word

# t and f are how PostgreSQL exports booleans.
_YES_OR_NO = dict.fromkeys(("1", "true", "yes", "t"), YES) | dict.fromkeys(
    ("0", "false", "no", "f"), NO
)


def _class_names(config: Config | LabelSource) -> dict[str, int]:
    named = ((config.positive_label, YES), (config.negative_label, NO))
    return {word(name): meaning for name, meaning in named if name is not None}


def read_label(
    reader: ColumnReader, rows: Bools, name: str, source: LabelSource | None = None
) -> Ints:
    """NO, YES or UNANSWERED, which are also the values of `Truth`."""
    classes = _class_names(source or reader.config)
    label = reader.answers(name, classes or _YES_OR_NO)
    hint = (
        f"`{name}` is neither positive_label nor negative_label."
        if classes
        else f"`{name}` is not 1/0, true/false, yes/no or empty. For class names, use "
        "--set positive_label=NAME --set negative_label=NAME."
    )
    if inside := reader.paths_inside(bad := rows & (label == INVALID), name):
        hint = f"`{name}` is not one label. {inside}"
    reader.reject(bad, "bad_label", hint)
    return label


def read_decision(reader: ColumnReader) -> Ints:
    """YES where production flagged."""
    config, policy = reader.config, Policy.of(reader.config)
    if not policy.rules:
        return reader.answers(config.fields.decision, _YES_OR_NO | _class_names(config))
    flags = {own: NO if rule == "passed" else YES for own, rule in policy.rules.items()}
    return reader.answers(config.fields.decision, flags, INVALID if policy.lists_all else NO)


def read_score(reader: ColumnReader, rows: Bools, model: Text, decision: Ints) -> Floats:
    """An event counts without one if it has a decision. But a score out of range is a sign of a
    wrong scale, under which the others would be misread."""
    score = reader.number(rows, "score", model, optional=decision != UNANSWERED)
    bounded = rows & per_model(reader.config, model, lambda m: m.score_scale == "probability")
    if (outside := bounded & ((score < 0) | (score > 1))).any():
        config = reader.config
        prefixes = np.array([f"models.{m}." if m in config.models else "" for m in model.names])
        for prefix in np.unique(prefixes):
            own = outside & (prefixes == prefix)[model.codes]
            hint = f"`{config.fields.score}` is outside 0 to 1. {_rescaling(score[own], prefix)}"
            reader.reject(own, "score_out_of_range", hint)
    return score


def _rescaling(outside: Floats, prefix: str) -> str:
    """Advice, in the keys of the model's own section if it has one."""
    raw = f"--set {prefix}score_scale=raw --set {prefix}threshold=NUMBER"
    multiply = f"--set {prefix}multiply.score"
    if np.count_nonzero(outside < 0) * 10 > np.count_nonzero(outside > 1):  # More than a stray -1.
        return f"For logits or another scale, use {raw}; if lower means fraud, add {multiply}=-1."
    return (
        f"For scores from 0 to 100, use {multiply}=0.01; up to 1,000, 0.001. A scale with no top "
        f"needs {raw}."
    )


def read_flagged(
    reader: ColumnReader, rows: Bools, model: Text, score: Floats, decision: Ints
) -> tuple[Bools, Bools]:
    """What each event is judged by, and what production flagged. They differ for a shadow."""
    config, name = reader.config, reader.config.fields.decision
    hint = (
        f"`{name}` has a word that `decisions` does not list. Add it, as in "
        "--set decisions.WORD=passed|allowed|reviewed|blocked."
        if config.decisions
        else f"`{name}` is not 1/0, true/false, yes/no or empty. Say what each word does, as in "
        "--set decisions.approve=passed --set decisions.decline=blocked, or list those that mean "
        "flagged in flagged_values."
    )
    reader.reject(rows & (decision == INVALID), "bad_decision", hint)
    shadow = per_model(config, model, lambda m: m.shadow)
    reader.reject_empty(rows & shadow & np.isnan(score), config.fields.score)
    by_score = shadow | (decision == UNANSWERED)
    unset = per_model(config, model, lambda m: not m.has_threshold)
    hint = "A raw score needs a decision beside it, or --set threshold=NUMBER."
    reader.reject(rows & by_score & unset, "no_threshold", hint)
    above = score >= per_model(config, model, lambda m: m.threshold)
    said_yes = decision == YES
    flagged = (by_score & above) | (said_yes & ~shadow)
    return flagged, said_yes | (flagged & ~shadow)


def read_amount(reader: ColumnReader, rows: Bools, model: Text) -> Floats:
    """A negative amount, such as a refund, is not known money at stake: it counts as missing."""
    amount = reader.number(rows, "amount", model, optional=rows)
    negative = amount < 0
    return np.where(negative, np.nan, amount) if negative.any() else amount


def in_one_currency(reader: ColumnReader, rows: Bools, amount: Floats) -> Floats:
    """An amount whose currency has no rate counts as missing."""
    if not (name := reader.config.fields.currency):
        return amount
    rates = {word(currency): rate for currency, rate in reader.config.rates.items()}
    currency = reader.names(np.zeros_like(rows), name, "", word)
    rate = np.array([rates.get(own, np.nan) for own in currency.names])[currency.codes]
    reader.spoil(rows & np.isnan(rate) & ~np.isnan(amount), name)
    converted: Floats = amount * rate
    return converted


def await_labels(
    reader: ColumnReader, rows: Bools, decision: Text, acted: Bools, weight: Floats
) -> tuple[Ints, Floats]:
    """The truth and the weight of predictions as long as they have no label."""
    name, policy = reader.config.fields.blocked, Policy.of(reader.config)
    said = reader.answers(name, _YES_OR_NO)
    hint = f"`{name}` is not 1/0, true/false, yes/no or empty."
    reader.reject(rows & (said == INVALID), "bad_blocked", hint)
    return policy.before_labels(decision, acted, weight, blocked=said == YES, released=said == NO)
