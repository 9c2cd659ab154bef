"""Card transactions for the benchmarks: about 125 bytes each as JSON."""

import io
from collections.abc import Iterator

import numpy as np
import polars as pl

END_MS = 1_780_000_000_000
DAY_MS = 86_400_000
COUNTRIES = ("DE", "FR", "GB", "IT", "ES", "NL", "PL", "SE")
FRAUD_RATE = 0.005
CARDS = 1_000_000
_CHUNK = 500_000


def transactions(
    rows: int, days: float, *, models: int = 2, values: int = 8, end_ms: int = END_MS
) -> Iterator[pl.DataFrame]:
    """In time order, evenly over `days`."""
    rng = np.random.default_rng([rows, models, values])
    names = pl.Series(["champion", "challenger", *(f"model-{n}" for n in range(2, models))])
    countries = pl.Series([*COUNTRIES, *(f"C{n}" for n in range(len(COUNTRIES), values))])
    for first in range(0, rows, _CHUNK):
        number = np.arange(first, min(first + _CHUNK, rows))
        size = len(number)
        fraud = rng.random(size) < FRAUD_RATE
        logit = np.where(fraud, rng.normal(1.5, 2.2, size), rng.normal(-5.5, 1.7, size))
        yield pl.DataFrame(
            {
                "id": "tx" + pl.Series(number).cast(pl.String).str.zfill(8),
                "timestamp": end_ms - ((rows - number) * (days * DAY_MS / rows)).astype(np.int64),
                "model": names.gather(rng.integers(0, models, size)),
                "score": (1 / (1 + np.exp(-logit))).round(8),
                "label": fraud.astype(np.int64),
                "amount": rng.lognormal(3.6, 1.1, size).round(2),
                "country": countries.gather(rng.integers(0, values, size)),
            }
        )


def as_decided(frame: pl.DataFrame) -> pl.DataFrame:
    """As production logs them: with a decision, a weekly version and a card, and with no label."""
    cards = np.random.default_rng(len(frame)).integers(0, CARDS, len(frame))
    score, week = pl.col("score"), pl.col("timestamp") // (7 * DAY_MS)
    decision = pl.when(score >= 0.9).then(pl.lit("decline"))
    decision = decision.when(score >= 0.5).then(pl.lit("review")).otherwise(pl.lit("approve"))
    return frame.drop("label").with_columns(
        decision=decision,
        version="v" + week.cast(pl.String),
        card="card" + pl.Series(cards).cast(pl.String).str.zfill(8),
    )


def late_labels(frame: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """By source, for `as_decided`: a verdict on each review within a day, and a chargeback for
    each fraud that was approved within ten."""
    rng = np.random.default_rng(len(frame))

    def late(rows: pl.Expr, days: int) -> pl.DataFrame:
        own = frame.filter(rows)
        delay = (rng.random(len(own)) * days * DAY_MS).astype(np.int64)
        return own.select("id", "label", pl.col("timestamp") + delay)

    score = pl.col("score")
    return {
        "analysts": late((score >= 0.5) & (score < 0.9), 1),
        "chargebacks": late((score < 0.5) & (pl.col("label") == 1), 10),
    }


def as_json(frame: pl.DataFrame) -> list[bytes]:
    buffer = io.BytesIO()
    frame.write_ndjson(buffer)
    return buffer.getvalue().splitlines()


def with_inputs(frame: pl.DataFrame, inputs: int = 100) -> pl.DataFrame:
    """In a record named `features`. One in ten is a category."""
    rng, words = np.random.default_rng(0), pl.Series(["web", "ios", "android", "pos"])
    columns = {
        f"x{n}": rng.lognormal(0, 1, len(frame)).round(3)
        if n % 10
        else words.gather(rng.integers(len(words), size=len(frame)))
        for n in range(inputs)
    }
    return frame.with_columns(features=pl.DataFrame(columns).to_struct())
