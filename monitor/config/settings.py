"""Every setting, with its default and its meaning. The reference page is made from this."""

import socket
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    field_validator,
    model_validator,
)

from monitor.config.values import (
    Duration,
    Factor,
    Listed,
    LocalTime,
    Money,
    Share,
    TimeByAlert,
    Url,
    WindowName,
    Word,
    Zone,
    as_list,
)
from monitor.time import DAY, from_datetime, parse_duration

Task = Literal["binary", "regression", "multiclass"]
ScoreScale = Literal["probability", "raw"]
Rule = Literal["passed", "allowed", "reviewed", "blocked"]

FEED, OWN = "feed", "prediction"
"""As sources of labels: the one that needs no name, and predictions that carry their own."""

PLUMBING = {"kafka", "ledger", "cluster", "state_dir", "listen", "external_url", "auth"}
"""The settings that change no figure. Every secret is in one of them."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        validate_default=True,
    )


class SchemaRegistry(Section):
    url: str
    """A Confluent-compatible schema registry, for Avro, Protobuf and JSON Schema messages."""
    username: str | None = None
    """For basic authentication."""
    password: SecretStr | None = None
    """Best given as a variable."""
    password_file: Path | None = None
    """A file that holds the password."""
    ca_file: Path | None = None
    """The certificates to trust, where the system's do not serve."""
    token: SecretStr | None = None
    """A bearer token, in place of a user name and a password. Best given as a variable."""
    token_file: Path | None = None
    """A file that holds the token."""
    cert_file: Path | None = None
    """A client certificate, in PEM."""
    key_file: Path | None = None
    """Its private key, unless that is in `cert_file`."""
    key_password: SecretStr | None = None
    """For a key that is encrypted."""


class Kafka(Section):
    bootstrap_servers: Annotated[tuple[str, ...], Listed] = ("localhost:9092",)
    """Brokers, as `host:port`."""
    topics: Annotated[tuple[str, ...], Listed, Field(min_length=1)] = ("predictions",)
    """Topics with predictions."""
    group_id: str = "monitor"
    """Offsets are committed to this group, so that other tools can show lag."""
    options: dict[str, Any] = Field(default={}, repr=False)
    """Further kafka-python settings: `security_protocol`, `sasl_*`, `ssl_*`, `api_version`."""
    dead_letter_topic: str | None = None
    """Rejected messages are copied here, with their reason."""
    schema_registry: SchemaRegistry | None = None


class Fields(Section):
    """For each role, its name in the event, or a path such as `outputs[0].data[*]`."""

    score: str = "score"
    """The model's score: higher means more likely fraud."""
    label: str = "label"
    """The truth: 1/0, true/false or yes/no. Empty or null is not labelled."""
    decision: str = "decision"
    """What production did, read like a label. Where present, it decides what was flagged."""
    prediction: str = "prediction"
    """The predicted number, or class."""
    actual: str = "actual"
    """The true number, or class."""
    timestamp: str = "timestamp"
    """When the prediction was made: ISO 8601, or epoch seconds, ms, µs or ns."""
    model: str = "model"
    """The model's name. Without it, `default`."""
    amount: str = "amount"
    """The money at stake."""
    weight: str = "weight"
    """The sample weight. Without it, 1."""
    id: str = "id"
    """What labels are joined by. Without `labels`, it only shows whether predictions repeat."""
    blocked: str = "blocked"
    """Whether the transaction was stopped. Read only with `labels` or `decisions`."""
    version: str = ""
    """Which build of the model scored the event."""
    entity: str = ""
    """Whose frauds come in bursts, such as the card. Kept only as a keyed hash, and never shown."""
    currency: str = ""
    """The currency of the amount. Goes with `rates`."""


class Multiply(Section):
    """Applied on reading, so thresholds and costs are in the units that come out."""

    score: Factor = 1
    """0.01 for scores from 0 to 100. -1, with `score_scale: raw`, where lower means fraud."""
    amount: Factor = 1
    """0.01 for cents."""
    weight: Factor = 1
    """What each given weight is multiplied by."""
    prediction: Factor = 1
    """What each predicted number is multiplied by."""
    actual: Factor = 1
    """What each true number is multiplied by."""


class LabelFields(Section):
    id: str = ""
    """The id in a label. Default: as `fields.id`."""
    label: str = ""
    """The truth in a label. Default: as `fields.label`."""
    timestamp: str = ""
    """When the label became known. Default: as `fields.timestamp`."""


class LabelSource(Section):
    topics: Annotated[tuple[str, ...], Listed] = ()
    """Topics with its labels. With no `path` either: the topics with predictions."""
    path: str | None = None
    """A file, a folder or a bucket, such as `s3://risk/chargebacks/`. `run` watches it."""
    fields: LabelFields = LabelFields()
    positive_label: Word | None = None
    """Its word for fraud. Default: as `positive_label`."""
    negative_label: Word | None = None
    """Its word for legitimate. Default: as `negative_label`."""
    all_fraud: bool = False
    """It only lists frauds, so a row needs no label field. Default: as `labels.all_fraud`."""
    where: dict[str, Annotated[tuple[Word, ...], Listed, Field(min_length=1)]] = {}
    """For each field, the values that a row must have one of. Other rows are passed over."""
    priority: Annotated[int, Field(ge=-1000, le=1000)] = 0
    """Among the labels of an id the highest priority decides, and among equals the latest."""

    def is_like(self, other: Self) -> bool:
        """Nothing in a row tells which of the two it is from."""
        ours, theirs = ((own.fields.id, own.fields.label, own.where) for own in (self, other))
        return ours == theirs


class LabelFeed(Section):
    sources: dict[str, LabelSource] = Field(default={}, max_length=20)
    """By name. Without any, the other keys here are short for one source, called `feed`."""
    topics: Annotated[tuple[str, ...], Listed] = ()
    """Topics with labels. Default: the topics with predictions."""
    fields: LabelFields = LabelFields()
    unlabelled: Literal["legit", "unknown"]
    """What silence means once a prediction is mature."""
    flagged: Literal["allowed", "blocked", "sampled"] | None = None
    """What happens to flagged transactions. With `unlabelled: legit`, this or `decisions`."""
    all_fraud: bool = False
    """The feed only lists frauds, as chargebacks do, so a row needs no label field."""
    retention: Duration | None = None
    """How long a prediction waits for labels. Default: twice `maturity`, and 180d at least."""


class Price(Section):
    fixed: Money = 0.0
    per_amount: Money = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: object) -> object:
        return value if isinstance(value, dict | Price) else {"fixed": value}


class Cost(Section):
    """Each is a number, or `{fixed: 15, per_amount: 1.0}`."""

    false_negative: Price = Price(fixed=500)
    """The cost of a missed fraud."""
    false_positive: Price = Price(fixed=10)
    """The cost of a false alarm."""
    true_positive: Price = Price()
    """The cost of a caught fraud."""

    @property
    def assumed(self) -> list[str]:
        """The costs that nobody has set."""
        return [name for name in type(self).model_fields if name not in self.model_fields_set]


class Ignored(Section):
    start: LocalTime = Field(alias="from")
    end: LocalTime = Field(alias="to")


class Alerts(Section):
    false_alarm_every: Duration = Field(default="90d")  # type: ignore[assignment]
    """The mean time between false alarms, for all of a model's drift alerts together."""
    min_recall: Share | None = None
    """`recall_floor` fires when recall's whole interval is below this."""
    max_cost_per_event: Money | None = None
    """`cost_ceiling` fires when the whole interval of the cost per event is above this."""
    min_flag_rate: Share | None = None
    """`flag_rate_floor` fires when the flag rate's whole interval is below this."""
    max_flag_rate: Share | None = None
    """`flag_rate_ceiling` fires when the flag rate's whole interval is above this."""
    window: WindowName = "24h"
    """The window that those limits are held against."""
    baseline_from: TimeByAlert = {}
    """Accept behaviour since this time as normal: one time, or one for each alert that is named."""
    ignore: tuple[Ignored, ...] = ()
    """Periods that are neither judged nor learned from: `[{from: 2026-11-27, to: 2026-12-01}]`."""

    @property
    def has_limits(self) -> bool:
        limits = self.min_recall, self.max_cost_per_event, self.min_flag_rate, self.max_flag_rate
        return any(limit is not None for limit in limits)


class ModelSettings(Section):
    """What can be set for all models, or for one under `models`."""

    task: Task | None = None
    """Default: binary with a score or a decision, else regression."""
    threshold: float = 0.5
    """Flagged means `score >= threshold`."""
    report_thresholds: Annotated[tuple[float, ...], Listed, Field(max_length=20)] = ()
    """Further thresholds, counted exactly."""
    score_scale: ScoreScale = "probability"
    """`raw` takes any finite score, such as logits, and needs a threshold or a decision."""
    multiply: Multiply = Multiply()
    shadow: bool = False
    """It decides nothing, so it is judged by its own threshold, not by the decision."""
    review_budget: Share = 0.01
    """The share of traffic that can be reviewed, for `precision_at_budget`."""
    cards_a_day: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The k of `card_precision`: how many entities can be looked into in a day."""
    cost: Cost = Cost()
    alerts: Alerts = Alerts()

    @property
    def has_threshold(self) -> bool:
        """The default threshold means nothing on a raw scale."""
        return self.score_scale == "probability" or "threshold" in self.model_fields_set


class ModelFields(Section):
    """Where a message has this model's own values, beside those that it shares."""

    score: str
    decision: str = ""
    version: str = ""


class OwnSettings(ModelSettings):
    fields: ModelFields | None = None


class Files(Section):
    columns: Annotated[tuple[str, ...], Listed] = ()
    """The names of the columns, in their order, for CSV with no header."""
    date_format: str | None = None
    """How timestamps are spelled where that is ambiguous, such as `%d/%m/%Y %H:%M`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in a CSV file, where its numbers leave that open, as 1,234 does."""
    encoding: str | None = None
    """Such as `cp1252`. Default: UTF-8, or UTF-16 where the file starts as that does."""


class Cluster(Section):
    deltas_topic: str = "monitor-deltas"
    """Workers publish their deltas here, and `monitor run` merges them."""


class LedgerSettings(Section):
    path: str | None = None
    """A folder or a bucket, such as `s3://risk/ledger`. Default: in `state_dir`."""
    local_mb: Annotated[int, Field(ge=0)] = 1024
    """With a `path`: the newest files stay in `state_dir` too, up to this many MiB."""


class Auth(Section):
    token: SecretStr | None = None
    """What every request but the probes must send: as a bearer token, or as a password."""
    token_file: Path | None = None
    """A file that holds the token. A new one holds at once, with no restart."""


class Config(ModelSettings):
    kafka: Kafka = Kafka()
    files: Files = Files()
    fields: Fields = Fields()
    timezone: Zone = "UTC"
    """The zone of the events' and labels' times that name none, such as `Asia/Tokyo`."""
    rates: dict[str, Annotated[float, Field(gt=0, le=1e12)]] = {}
    """The worth of one unit of each currency. An amount in another counts as missing."""
    positive_label: Word | None = None
    """The class name that means fraud, where labels are class names."""
    negative_label: Word | None = None
    """The class name that means legitimate. Goes with `positive_label`."""
    flagged_values: Annotated[tuple[Word, ...], Listed] = ()
    """Short for `decisions`: these words do what `labels.flagged` says, and any other passes."""
    decisions: dict[Word, Rule] = Field(default={}, max_length=50)
    """What each word of the decision field [does](labels.md). Any other word is rejected."""
    segments: Annotated[tuple[str, ...], Listed, Field(max_length=10)] = ()
    """Fields to break the figures down by."""
    features: Annotated[tuple[str, ...], Listed, Field(max_length=1000)] = ()
    """The model's inputs, by path. `*` stands for any text, as in `features.*`."""
    windows: Annotated[tuple[WindowName, ...], Listed, Field(max_length=12)] = (
        "5m",
        "1h",
        "24h",
        "7d",
        "30d",
    )
    """Windows in event time. `all` is always there."""
    retention: Duration = Field(default="400d")  # type: ignore[assignment]
    """Older history folds into one bucket, which serves `all`."""
    maturity: Duration | None = None
    """How long a label can take. Required with `unlabelled: legit`, else measured."""
    models: dict[str, OwnSettings] = {}
    """Settings for single models, over the ones above, and their [own `fields`](shadow.md)."""
    labels: LabelFeed | None = None
    ledger: LedgerSettings | None = None
    cluster: Cluster | None = None
    state_dir: Path = Path("monitor-state")
    """Where history, offsets and the ledger are kept."""
    listen: str = "127.0.0.1:9108"
    """The address to serve on."""
    external_url: Url | None = None
    """Where people reach the page, for the links in notifications. Default: `listen`, with this
    machine's name in place of 0.0.0.0."""
    auth: Auth | None = None
    _reach: int | None = PrivateAttr(None)

    @field_validator("windows", mode="before")
    @classmethod
    def _without_all(cls, value: Any) -> object:
        return [name for name in as_list(value) if name != "all"]

    @model_validator(mode="after")
    def _inherit(self) -> Self:
        for name, own in self.models.items():
            self.models[name] = _overlay(self, own)
        return self

    def moment(self, time: datetime) -> int:
        return from_datetime(time, self.timezone)

    def for_model(self, name: str) -> ModelSettings:
        return self.models.get(name, self)

    @property
    def label_sources(self) -> dict[str, LabelSource]:
        """Each with all that it inherits."""
        if not (feed := self.labels):
            return {}
        named = feed.sources or {FEED: LabelSource(topics=feed.topics)}
        return {name: self._completed(own, feed) for name, own in named.items()}

    def _completed(self, own: LabelSource, feed: LabelFeed) -> LabelSource:
        given = {role: name or getattr(feed.fields, role) for role, name in own.fields}
        names = {role: name or getattr(self.fields, role) for role, name in given.items()}
        words = self if own.positive_label is None else own
        inherited = {
            "topics": own.topics or (() if own.path else self.kafka.topics),
            "fields": LabelFields.model_construct({r for r in given if given[r]}, **names),
            "positive_label": words.positive_label,
            "negative_label": words.negative_label,
            "all_fraud": (own if "all_fraud" in own.model_fields_set else feed).all_fraud,
        }
        return own.model_copy(update=inherited)

    @property
    def sole_source(self) -> bool:
        """There is one, and not of files: any label is then taken for a sign of its life."""
        sources = self.labels.sources.values() if self.labels else ()
        return len(sources) < 2 and not any(own.path for own in sources)

    @property
    def label_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(t for own in self.label_sources.values() for t in own.topics))

    @property
    def page_url(self) -> str:
        host, _, port = self.listen.rpartition(":")
        everywhere = host.strip("[]") in ("", "0.0.0.0", "::")
        return self.external_url or f"http://{socket.gethostname() if everywhere else host}:{port}"

    @property
    def fields_by_model(self) -> dict[str, ModelFields]:
        return {name: own.fields for name, own in self.models.items() if own.fields}

    @property
    def keeps_ledger(self) -> bool:
        return self.labels is not None or self.ledger is not None

    @property
    def longest_window(self) -> int:
        return max(map(parse_duration, self.windows), default=0)

    def for_windows_only(self) -> Self:
        """For files of which no period will be asked. Late labels can put a window anywhere."""
        own = self.model_copy()
        own._reach = None if self.labels else self.longest_window + (self.maturity or 0) + 2 * DAY
        return own

    @property
    def reach(self) -> int:
        """How far back a window or a period can start."""
        return self._reach or self.retention

    @property
    def ledger_retention(self) -> int:
        chosen = self.labels.retention if self.labels else self.retention
        return chosen or max(2 * (self.maturity or 0), parse_duration("180d"))


def _overlay(base: Any, own: Any) -> Any:
    """`own`, with what it leaves unset taken from `base`, key by key."""
    inherited = {}
    for name in base.model_fields_set & type(own).model_fields.keys() - {"fields"}:
        if name not in own.model_fields_set:
            inherited[name] = getattr(base, name)
        elif isinstance(getattr(own, name), Cost | Alerts | Multiply):
            inherited[name] = _overlay(getattr(base, name), getattr(own, name))
    return own.model_copy(update=inherited)
