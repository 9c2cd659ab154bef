"""The settings `multiply` and `timezone`."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from monitor.config.settings import Config
from monitor.events.timestamps import times
from monitor.events.values import multiplied
from monitor.inputs.frames import to_table
from monitor.time import MINUTE, SECOND, from_datetime, parse_time
from tests.support.command import monitor
from tests.support.decoded import decode, plain

MOMENT = datetime(2026, 3, 1, 10, tzinfo=UTC)
IN_TOKYO = datetime(2026, 3, 1, 19)


def scored(*scores, **more):
    return [{"score": score, "label": 1, **more} for score in scores]


@pytest.mark.parametrize("factor", ["0.01", "0.001", "-0.1", "100", "1.16"])
def test_products_are_those_of_decimal_arithmetic(factor):
    given = [Decimal(number) / 100 for number in range(-10_000, 10_000, 7)] + [Decimal(0)]
    result = multiplied(np.array(given, float), np.array(float(factor)))
    assert result.tolist() == [float(value * Decimal(factor)) for value in given]


def test_each_model_has_its_own_factors():
    messages = scored(57, 56.9, model="rules", amount=1999) + scored(0.57, amount=250)
    settings = {"multiply": {"amount": 0.01}, "models": {"rules": {"multiply": {"score": 0.01}}}}
    events = decode(messages, threshold=0.57, **settings).binary
    assert (plain(events.score), plain(events.flagged)) == ([0.57, 0.569, 0.57], [1, 0, 1])
    assert plain(events.amount) == [19.99, 19.99, 2.5]


def test_a_score_that_is_turned_round_keeps_every_digit():
    batch = decode(scored(0.1 + 0.2, -4), multiply={"score": -1}, score_scale="raw", threshold=0)
    assert (plain(batch.binary.score), plain(batch.binary.flagged)) == ([-(0.1 + 0.2), 4], [0, 1])


def test_the_hint_for_scores_to_100_is_not_the_one_for_logits():
    (reject,) = decode(scored(*range(100), -1)).rejects
    assert "multiply.score=0.01" in reject.hint
    assert "logit" not in reject.hint


def test_the_hint_for_a_shadows_scores_names_its_own_key():
    messages = scored(57, model="rival") + scored(0.57, model="live")
    (reject,) = decode(messages, models={"rival": {"shadow": True}}).rejects
    assert "--set models.rival.multiply.score=0.01" in reject.hint


@pytest.mark.parametrize(
    "value",
    [
        *(IN_TOKYO, "2026-03-01 19:00:00", "20260301T190000", " 2026-03-01t19:00 "),
        *(MOMENT, "2026-03-01T10:00:00Z", "2026-03-01 11:00+01:00", "2026-03-01 10:00:00 UTC"),
        *(MOMENT.timestamp(), str(from_datetime(MOMENT))),
    ],
    ids=repr,
)
def test_the_zone_is_that_of_times_that_name_none(value):
    assert times(pa.array([value]), "Asia/Tokyo").values.tolist() == [from_datetime(MOMENT)]


def test_a_day_starts_in_the_zone_and_an_unset_time_stays_bad():
    parsed = times(pa.array([date(2026, 3, 2), date(1970, 1, 1)]), "America/New_York")
    assert (parsed.values[0], plain(parsed.bad)) == (parse_time("2026-03-02T05:00Z"), [0, 1])


def test_python_times_with_and_without_a_zone_in_one_column():
    column = to_table({"t": [MOMENT, IN_TOKYO]}, {}, ["t"])["t"].chunk(0)
    assert times(column, "Asia/Tokyo").values.tolist() == [from_datetime(MOMENT)] * 2


@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"])
def test_a_year_of_local_times_through_daylight_saving(name):
    moments = [MOMENT - timedelta(minutes=25 * step) for step in range(22_000)]
    local = [moment.astimezone(ZoneInfo(name)) for moment in moments]
    column = pa.array([f"{moment:%F %T}" for moment in local])
    true = np.array([from_datetime(moment) for moment in moments])
    assert (times(column, name, true + SECOND).values == true).all()
    first_pass = [from_datetime(moment.replace(fold=0)) for moment in local]
    assert times(column, name).values.tolist() == first_pass != true.tolist()


def test_a_time_that_was_skipped_is_the_moment_of_the_change():
    before, skipped = times(pa.array(["2026-03-29 01:59", "2026-03-29 02:30"]), "CET").values
    assert skipped == before + MINUTE


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_zone_of_a_file_moves_only_its_local_times(kind, tmp_path):
    path = tmp_path / f"scores.{kind}"
    if kind == "csv":
        path.write_text("timestamp,score,label\n1 Mar 2026 19:00,1,1\n1 Mar 2026 10:00 UTC,1,1\n")
    else:
        table = pa.table({"timestamp": [MOMENT] * 2, "score": [1, 1], "label": [1, 1]})
        pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    result = monitor("report", path, "--json", timezone="Asia/Tokyo").json()
    assert result["clock"] == "2026-03-01T10:00:00Z"
    assert result["models"]["default"]["windows"]["5m"]["events"] == 2


def test_predictions_and_labels_are_both_in_the_zone():
    messages = [{"id": 1, "timestamp": str(IN_TOKYO), role: 1} for role in ("score", "label")]
    batch = decode(messages, timezone="Asia/Tokyo", labels={"unlabelled": "unknown"})
    assert plain(batch.binary.time) == plain(batch.labels.time) == [from_datetime(MOMENT)]


@pytest.mark.parametrize(
    "settings",
    [{"timezone": name} for name in ("Tokyo", "Asia", "", "../x")] + [{"multiply": {"score": 0}}],
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(ValidationError, match="expected"):
        Config(**settings)
