"""A fitted model with many correlated inputs of mixed types, in a world with its ordinary upsets.

The counts of events follow the traffic of `world.py`. To save time, a stream may have only 32 of
each five minutes, which is all that the monitor would keep. Each then counts for its share.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from monitor.config.load import make_config
from monitor.engine.pipeline import Pipeline
from monitor.events.rows import table_to_batch
from monitor.time import DAY, MINUTE
from tests.support import world as business
from tests.support.streams import NOW
from tests.support.world import START

PERIOD = 5 * MINUTE
COUNTRIES = {"US": 0.4, "GB": 0.25, "FR": 0.15, "DE": 0.1, "NL": 0.06, "NO": 0.04}
KINDS = ("normal", "amount", "count", "flag", "category", "share", "normal", "amount")
_FACTORS, _WORDS = 12, np.array(["web", "ios", "android", "pos", "phone", "kiosk"])
_WORD_CUTS = [-0.25, 0.52, 1.04, 1.41, 1.88]
SETTINGS = {"features": ["f.*"], "segments": ["country", "channel"], "threshold": 0.2}


@dataclass(frozen=True)
class Break:
    input: int
    how: str
    """`null`, `stuck`, `x100`, `half`, `renamed` or `text`."""
    day: float
    hours: float = np.inf
    country: str | None = None


class Model:
    """Inputs 0, 8, 16 and so on are normal, and the others follow KINDS. Fraud depends on the first
    quarter. With `derived`, the last two are made from that input, and the model uses them too."""

    def __init__(self, inputs, seed, derived=None, kinds=KINDS):
        rng, self.inputs, self.derived = np.random.default_rng(seed), inputs, derived
        self.kinds = [kinds[i % len(kinds)] for i in range(inputs)]
        loadings = rng.normal(size=(_FACTORS, inputs)) * (rng.random((_FACTORS, inputs)) < 0.25)
        self.loadings = 0.7 * loadings / np.linalg.norm(loadings, axis=0).clip(1e-9)
        self.spread, self.missing = rng.uniform(0.6, 1.6, inputs), rng.beta(0.3, 8, inputs)
        truth = rng.normal(size=inputs) * (np.arange(inputs) < inputs // 4)
        latent = self.latent(rng, 6000, 0)
        fraud = rng.random(6000) < expit(2 * truth @ latent / (truth @ latent).std() - 3.5)
        design = np.arcsinh(values := self.with_derived(self.values(rng, latent)))
        self.centre, self.scale = np.nanmean(design, axis=1), np.nanstd(design, axis=1) + 1e-9
        from sklearn.linear_model import LogisticRegression

        self.fitted = LogisticRegression(C=0.02).fit(np.array([*self._standard(values)]).T, fraud)

    def latent(self, rng, rows, shift):
        factors = rng.standard_normal((rows, _FACTORS), np.float32) + shift
        own = rng.standard_normal((self.inputs, rows), np.float32)
        return self.loadings.T.astype(np.float32) @ factors.T + 0.71 * own

    def values(self, rng, latent):
        """Categories are still numbers."""
        shapes = {
            "normal": lambda z, _: 3 * z + 1,
            "amount": lambda z, spread: np.exp(3 + spread * z).astype(float).round(2),
            "count": lambda z, spread: np.floor(np.exp(spread * z)),
            "flag": lambda z, spread: z > 2 * spread - 1.2,
            "category": lambda z, _: np.searchsorted(_WORD_CUTS, z),
            "share": lambda z, _: expit(z - 1),
        }
        each = zip(self.kinds, latent, self.spread.tolist(), strict=True)
        values = np.array([shapes[kind](z, spread) for kind, z, spread in each], float)
        for own, missing in zip(values, self.missing, strict=True):
            own[rng.choice(len(own), rng.binomial(len(own), missing), replace=False)] = np.nan
        return values

    def with_derived(self, values):
        if self.derived is not None:
            values[-1] = values[self.derived] / (1 + values[self.inputs - 7]) ** 0.5
            values[-2] = values[self.derived] * np.exp(values[self.inputs - 8] / 8)
        return values

    def score(self, values):
        terms = map(np.multiply, self._standard(values), self.fitted.coef_[0].tolist())
        return expit(sum(terms) + self.fitted.intercept_)

    def _standard(self, values):
        for own, centre, scale in zip(values, self.centre, self.scale, strict=True):
            z = ((np.arcsinh(own.astype(np.float32)) - float(centre)) / float(scale)).clip(-4, 4)
            yield np.where(np.isnan(z), 0, z)


model_of = cache(Model)


def days(model, world, seed, breaks=(), upsets=True, read=1.0, most=32):
    """For each day, a table of events and the number that each stands for. On a busy topic, only a
    share is `read`. No more than the `most` of a period are drawn."""
    rng = np.random.default_rng(seed)
    legit, _ = business._loads(rng, world, business.Fault(), [])
    slow = rng.normal(0, 0.06, (world.days, _FACTORS)).cumsum(axis=0)
    daily, weekend, by_channel, by_country = (
        rng.normal(0, 0.3, (n, _FACTORS)) for n in (1, 1, 3, 6)
    )
    billing_day, billed = rng.integers(30), rng.permutation(model.inputs)[: model.inputs // 3]
    for day in range(world.days):
        load = legit[24 * day : 24 * day + 24].repeat(12, axis=0) / 12
        # The extra events of a billing run, and of one card that is being tested.
        extra, first = np.zeros(288), rng.integers(200)
        if upsets and day % 30 == billing_day:
            extra[first : first + rng.integers(6, 60)] = rng.uniform(200, 3000)
        elif upsets and world.card_testing and rng.random() < 1 / 15:
            extra[first : first + 12] = rng.uniform(15, 60)
        extra *= load.any(axis=1)  # An outage stops those too.
        events = rng.poisson(load.sum(axis=1) + extra)
        drawn = np.minimum(rng.binomial(events, read), most).astype(int)
        period = np.arange(288).repeat(drawn)
        rows = len(period)
        time = np.sort(START + day * DAY + period * PERIOD + rng.integers(PERIOD, size=rows))
        odds = np.c_[load, extra][period].cumsum(axis=1)
        channel = (rng.random((rows, 1)) * odds[:, -1:] > odds).sum(axis=1)
        is_extra, channel = channel == 3, channel % 3
        country = rng.choice(6, rows, p=[*COUNTRIES.values()])
        shift = (
            slow[day] + daily * np.cos(2 * np.pi * time / DAY)[:, None] + weekend * (day % 7 > 4)
        )
        shift = shift + by_channel[channel] + by_country[country]
        values = model.values(rng, model.latent(rng, rows, shift.astype(np.float32)))
        for place, input in enumerate(billed if is_extra.any() else ()):
            values[input, is_extra] = values[input, 0] if place % 2 else np.nan
        if upsets:
            _time_out(rng, values, time)
        names, texts = np.array([*COUNTRIES])[country], {}
        for own in breaks:
            hit = (time >= at(own.day)) & (time < at(own.day + own.hours / 24))
            hit &= (names == own.country) | (own.country is None)
            new_texts = _broken(rng, values[own.input], hit, own.how)
            texts[own.input] = new_texts | texts.get(own.input, False)
        values = model.with_derived(values)
        columns = {
            "timestamp": time.astype("datetime64[us]"),
            "score": model.score(values),
            "label": pa.nulls(rows),
            "country": pa.DictionaryArray.from_arrays(country, [*COUNTRIES]),
            "channel": channel,
            "version": np.full(rows, day // 7 * world.retrains),
        }
        yield pa.table(columns | _inputs(model, values, texts)), (events / drawn.clip(1))[period]


def labelled_days(model, stream, seed):
    """As `days`, for every event of a stream of `world.py`, with inputs that follow its scores."""
    rng, table = np.random.default_rng(seed), stream.table()
    time = table["timestamp"].to_numpy().astype(np.int64)
    loadings = rng.normal(0, 0.2, _FACTORS).astype(np.float32)
    for start, end in pairwise(time.searchsorted([*map(at, range(stream.world.days + 1))])):
        own = table[start:end]
        shift = logit(own["score"].to_numpy()[:, None]).clip(-9, 9).astype(np.float32) * loadings
        values = model.values(rng, model.latent(rng, len(own), shift))
        _time_out(rng, values, time[start:end])
        columns = dict(zip(own.column_names, own.columns, strict=True))
        yield pa.table(columns | _inputs(model, values, {})), np.ones(len(own))


def _time_out(rng, values, time):
    """On every other day, some inputs are lost for up to ten minutes."""
    for _ in range(rng.poisson(0.5)):
        start = time[0] // DAY * DAY + rng.integers(DAY)
        during = (time >= start) & (time < start + rng.uniform(1, 10) * MINUTE)
        values[rng.integers(len(values)) :][:15, during] = np.nan


def _inputs(model, values, texts):
    each = enumerate(zip(values, model.kinds, strict=True))
    return {f"f.x{i}": _column(own, kind, texts.get(i, False)) for i, (own, kind) in each}


def at(day):
    return START + int(min(day, 10_000) * DAY)


def _broken(rng, values, hit, how):
    """Changes the values, and returns the rows that get a new text."""
    usual = values[~np.isnan(values)]
    new = {
        "null": np.nan,
        "half": np.where(rng.random(len(values)) < 0.5, np.nan, values),
        "stuck": 0.0 if (usual % 1 == 0).all() else 17.5,
        "x100": 100 * values,
    }.get(how, values)
    values[hit] = np.broadcast_to(new, values.shape)[hit]
    return hit & {"renamed": values == 2, "text": True}.get(how, False)


def _column(values, kind, is_new_text):
    missing = np.isnan(values)
    if kind == "category":
        places = np.where(is_new_text, 6, np.nan_to_num(values).clip(0, 5)).astype(np.int8)
        return pa.DictionaryArray.from_arrays(pa.array(places, mask=missing), [*_WORDS, "ANDROID"])
    if np.any(is_new_text):
        return pa.array(np.where(is_new_text, "high", values.astype(str)))
    return pa.array(values)


def playing(stream, **settings):
    """The pipeline after each table of the stream."""
    pipeline, offset = Pipeline(make_config(SETTINGS | settings)), 0
    for table, counts in stream:
        batch = table_to_batch(table, pipeline.config, NOW, first_offset=offset)
        offset += len(table)
        pipeline.add(replace(batch, binary=replace(batch.binary, sign=counts)))
        yield pipeline


def played(stream, every=1, **settings):
    """The pipeline after the days, which is judged after every so many."""
    for number, pipeline in enumerate(playing(stream, **settings), 1):
        if number % every == 0:
            pipeline.advance(NOW)
    pipeline.advance(NOW, finished=True)
    return pipeline
