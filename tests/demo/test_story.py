import numpy as np
import pyarrow as pa
import pytest

from monitor.commands.demo import demo_config
from monitor.config.load import make_config
from monitor.config.settings import OWN
from monitor.demo.feed import DemoFeed
from monitor.demo.player import Player
from monitor.demo.story import Story, StoryDates
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import DAY, HOUR, MINUTE, SECOND, parse_time

NOW = parse_time("2026-03-10T00:10:00Z")
TIMELINE = StoryDates.ending_at(NOW)


class Clock:
    """Each pause takes two seconds, so that the story needs fewer steps."""

    def __init__(self):
        self.now = NOW

    def __call__(self):
        return self.now

    def sleep(self, _seconds=None):
        self.now += 2 * SECOND


def play(config):
    """The report once the history is in and at the present, and the seconds until each alert."""
    clock, ready, fired = Clock(), None, {}
    with open_pipeline(config) as stored:
        pipeline, feed = stored.pipeline, DemoFeed(config, clock, clock.sleep)
        while pipeline.clock < NOW - HOUR:
            feed.step(pipeline)
            if not feed.not_ready():
                ready = ready or report(pipeline.snapshot())
                for episode in pipeline.snapshot().alerts.episodes:
                    fired.setdefault(episode.alert, (clock.now - NOW) / SECOND)
        return ready, fired, report(pipeline.snapshot())


def test_the_incident_names_its_input_before_any_label_and_nothing_else_pages():
    ready, seconds, end = play(demo_config(None, []))
    for own in ready["incidents"]:  # A retrain may move the scores.
        assert (own["severity"], own["state"]) == ("ticket", "resolved")
        assert own["causes"][0]["kind"] == "version"
    assert 2 < seconds["feature_shift"] < 6 < seconds["recall_drop"] < 32
    assert end["events"]["rejected"] == 0

    # The shadow is sent the lost input too, and does not use it.
    new = [own for own in end["incidents"] if own not in ready["incidents"]]
    assert min(parse_time(own["opened"]) for own in new) > TIMELINE.incident
    incidents = {own["model"]: own for own in new}
    severities = [(own["model"], own["severity"]) for own in new]
    assert sorted(severities) == [("challenger", "ticket"), ("champion", "page")]
    cause = incidents["champion"]["causes"][0]
    assert (cause["name"], cause["segment"]) == ("inputs.device_risk", {"country": "DE"})
    episodes = {own["alert"]: own for own in incidents["champion"]["episodes"]}
    assert parse_time(episodes["feature_shift"]["opened"]) < TIMELINE.incident + 3 * HOUR
    assert episodes["recall_drop"]["segment"] == {"country": "DE"}

    assert [model["doubts"] for model in end["models"].values()] == [[], [], []]
    assert ready["models"]["spend_forecast"]["windows"]["7d"]["r2"] > 0.5
    assert ready["models"]["champion"]["current"]["5m"]["events"] > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"fields": {"score": "p", "label": "fraud", "prediction": "expected"}},
        {"labels": {"unlabelled": "legit", "flagged": "allowed"}, "maturity": "28d"},
    ],
)
def test_it_speaks_the_language_of_a_plainer_config(settings):
    config = make_config(settings)
    with open_pipeline(config) as stored:
        DemoFeed(config, Clock()).step(stored.pipeline)
        result = report(stored.pipeline.snapshot())
    assert result["events"]["rejected"] == 0
    assert result["models"].keys() == {"champion", "spend_forecast"}


def test_any_part_of_the_stream_is_the_same_when_made_alone():
    config, start = demo_config(None, []), TIMELINE.start
    whole = Story(config, TIMELINE).between(start - 1, start + 12 * DAY)
    cut = int(whole[OWN].time[-9000])
    parts = [
        Story(config, TIMELINE).between(*span)
        for span in [(start - 1, cut), (cut, start + 12 * DAY)]
    ]
    for name, rows in whole.items():
        assert pa.concat_tables(part[name].table for part in parts).equals(rows.table)
    gaps = np.diff(whole[OWN].time)
    assert 0 < gaps.min() < gaps.max() < 5 * MINUTE


def test_it_goes_on_in_real_time_and_never_passes_the_wall_clock():
    clock = Clock()
    player = Player(Story(demo_config(None, []), TIMELINE), after=NOW - HOUR, clock=clock)
    for _ in range(12):
        clock.now += 5 * HOUR
        times = player.next_stretch()[OWN].time
        assert clock.now - HOUR < times[-1] <= clock.now
    clock.now -= DAY
    assert not len(player.next_stretch()[OWN].time)


def test_a_file_and_assignments_override_the_demos_settings(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("threshold: 0.2\nlabels: {flagged: blocked}")
    config = demo_config(path, ["threshold=0.3"])
    assert (config.threshold, config.labels.flagged) == (0.3, "blocked")
    assert [*config.label_sources] == ["verdicts", "chargebacks"]
