"""Files that come, grow, break and come again, while the monitor runs."""

import gzip
import json
from contextlib import contextmanager

import numpy as np
import pytest

from monitor.config.load import make_config
from monitor.events.deliveries import Delivery
from monitor.inputs.files.source import FileSource
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.service.watching import REST, Watcher
from monitor.time import DAY, wall_clock
from tests.support.bucket import ENVIRONMENT, Bucket
from tests.support.command import monitor
from tests.support.process import Monitor
from tests.support.sources import company, settings
from tests.support.streams import feed

HEADER = "txn,status,posted,code\n"


class Run:
    """One life of a process, whose watcher looks when it is told to."""

    def __init__(self, stored):
        self.stored, self.pipeline = stored, stored.pipeline
        read = self.pipeline.files.state["chargebacks"].versions
        self.watcher = Watcher(FileSource(self.pipeline.config, "chargebacks"), read)

    def look(self, later=0):
        now = wall_clock() + later
        for news in self.watcher.look(now):
            if isinstance(news, Delivery):
                self.pipeline.add_file(news, now)
            else:
                self.pipeline.files.looked(news)
        self.pipeline.advance(now)
        self.report = report(self.pipeline.snapshot())
        return self.report["labels"]["sources"]["chargebacks"]


@contextmanager
def running(folder):
    (folder / "in").mkdir(exist_ok=True)
    config = make_config(settings(chargebacks={"path": str(folder / "in")}))
    with open_pipeline(config, folder / "state") as stored:
        yield Run(stored)


@pytest.mark.parametrize("seed", range(2))
def test_each_row_counts_once_through_cuts_exports_and_crashes(tmp_path, seed):
    world, rng = company(), np.random.default_rng(seed)
    rows = world.chargebacks
    text = rows.to_csv(index=False)
    with running(tmp_path) as run:
        feed(run.pipeline, world.predictions)
        feed(run.pipeline, world.analysts, labels=("analysts",))
        run.stored.save()
    for number, cut in enumerate([*np.sort(rng.integers(1, len(text), 6)), len(text)]):
        with running(tmp_path) as run:
            (tmp_path / "in/growing.csv").write_text(text[:cut])
            whole = rows[: max(text[:cut].count("\n") - 1, 0)]
            again = gzip.compress(whole.sample(frac=1, random_state=0).to_csv(index=False).encode())
            (tmp_path / f"in/{number % 3}.csv.gz").write_bytes(again)
            source, others = run.look(), (whole.code == "13.1").sum()
            assert (source["received"], source["passed_over"]) == (len(whole) - others, others)
            assert not run.report["events"]["rejected"]
            if rng.random() < 0.5:
                run.stored.save()
    world.assert_joined(run.report)


def test_a_last_line_counts_once_its_file_has_rested(tmp_path):
    with running(tmp_path) as run:
        (tmp_path / "in/a.csv").write_text(HEADER + "t1,opened,2026-01-05,10.1")
        assert run.look()["received"] == 0
        assert run.look(later=2 * REST)["received"] == 1


def test_a_ruined_file_holds_its_source_and_no_other_file(tmp_path):
    with running(tmp_path) as run:
        (tmp_path / "in/a.csv").write_text(HEADER + "t1,opened,2026-01-05,10.1\n")
        before = run.look()["complete_until"]
        data = gzip.compress(f"{HEADER}t2,opened,2026-01-06,10.1\n".encode())
        (tmp_path / "in/b.csv.gz").write_bytes(data[:-12])
        (tmp_path / "in/c.csv").write_text(HEADER + "t3,opened,2026-01-07,10.1\n")
        source = run.look()
        assert (source["received"], source["complete_until"]) == (2, before)
        assert "b.csv.gz" in source["faults"][0]
        (tmp_path / "in/b.csv.gz").write_bytes(data)
        source = run.look()
        assert (source["received"], source["faults"]) == (3, [])
        assert source["complete_until"].startswith("2026-01-07")


def test_a_few_rejects_that_are_a_tenth_of_a_source_hold_it(tmp_path):
    def write(name, good, bad):
        rows = [f"{name}{n},opened,2026-01-05,10.1\n" for n in range(good)]
        (tmp_path / "in" / name).write_text("".join([HEADER, *rows, ",opened,,10.1\n" * bad]))

    def refusal():
        (tmp_path / "p.csv").write_text("id,timestamp,score\na0,2026-01-01,0.9\n")
        (tmp_path / "c").write_text(json.dumps(settings(chargebacks={"path": f"{tmp_path}/in"})))
        return monitor("report", tmp_path / "p.csv", "-c", tmp_path / "c").error

    with running(tmp_path) as run:
        write("a", 8, 2)
        source = run.look()
        assert (source["received"], len(source["faults"])) == (0, 1)
        assert "2 of its 10 rows" in refusal()
        write("a", 8, 0)
        write("b", 3, 2)
        assert "2 of its 13 rows" in run.look()["faults"][0]
        assert "Source chargebacks: 2 of its 13 rows" in refusal()
        write("c", 30, 0)
        assert (run.look()["faults"], refusal()) == ([], None)


def test_the_state_forgets_files_that_are_gone_and_rows_long_unseen(tmp_path):
    with running(tmp_path) as run:
        for number in range(30):
            path = tmp_path / f"in/{number}.csv"
            path.write_text(f"{HEADER}t{number},opened,2026-01-{number + 1:02},10.1\n")
            run.look(later=number * 100 * DAY)
            path.unlink()
        run.stored.save()
        state = run.pipeline.checkpoint()
        assert len(state.label_files["chargebacks"].versions) == 1
        assert len(state.label_files["chargebacks"].deliveries) == 20
        assert not state.engine.clocks.labels
        remembered = run.stored.database.one("SELECT number FROM fingerprints WHERE number < 0")
        assert len(run.stored.database.fingerprints[remembered]) <= 4 * 5


def test_a_shared_topic_and_a_bucket_through_a_kill_and_an_outage(
    real_broker, tmp_path, monkeypatch
):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    world, topic, cases = company(), real_broker.create_topic(), real_broker.create_topic()
    rows, verdicts = world.chargebacks, world.analysts.assign(desk="day")
    verdicts.loc[verdicts.index[::3], "desk"] = "night"
    real_broker.produce(cases, verdicts.to_dict("records"))
    real_broker.produce(topic, world.predictions[:-50].to_dict("records"))
    with Bucket() as bucket:
        bucket.put("cb/1.csv", rows[:300].to_csv(index=False))
        config = settings(
            {"topics": [cases], "where": {"desk": "day"}}, {"path": bucket.uri("cb/")}
        )
        sources = config["labels"]["sources"]
        sources["night"] = sources["analysts"] | {"where": {"desk": "night"}}
        config["kafka"] = real_broker.settings(topic).model_dump(exclude_none=True)

        def gauge(name, source="chargebacks"):
            return run.metrics().value(f"monitor_label_source_{name}", source=source)

        with Monitor("run", settings=config) as run:
            run.wait_until(lambda: gauge("labels") == (rows[:300].code != "13.1").sum())
            run.wait_until(lambda: run.metrics().value("monitor_state_saved_timestamp_seconds"))
            run.kill()
            bucket.put("cb/2.csv", rows[::-1].to_csv(index=False))
            run.start()
            run.wait_until(lambda: gauge("labels") == (rows.code != "13.1").sum())
            assert gauge("passed_over_total") == (rows.code == "13.1").sum()
            assert gauge("labels", "night") == gauge("passed_over_total", "analysts")
            assert gauge("labels", "night") + gauge("labels", "analysts") == len(verdicts)
            run.wait_until(lambda: (run.report()["mature_until"] or "") > "2026-01-28")
            world.assert_joined(run.report())

            (tmp_path / "config").write_text(json.dumps(config))
            shown = monitor("check", "-c", tmp_path / "config", state_dir=tmp_path).output
            assert "Source chargebacks: 2 files" in shown
            assert "Source night:" in shown
            bucket.put("scores/a.csv", world.predictions.assign(label=0).to_csv(index=False))
            result = monitor("report", bucket.uri("scores"), "--json").json()
            assert result["events"]["accepted"] == len(world.predictions)

            bucket.kill()
            run.wait_until(lambda: gauge("faults") == 1)
            real_broker.produce(topic, world.predictions[-50:].to_dict("records"))
            run.wait_until_accepted(len(world.predictions))
            assert run.terminate() == 0
