"""What is kept from one snapshot to the next must leave no trace in the figures."""

from itertools import pairwise

from monitor.commands.demo import SETTINGS
from monitor.config.load import load_config
from monitor.config.settings import OWN
from monitor.events.rows import table_to_batch
from monitor.outputs.report import report
from monitor.service.stored import open_pipeline
from monitor.time import DAY, HOUR
from tests.support.company import START, Company
from tests.support.streams import NOW, assert_same

DAYS = 36


def test_the_last_report_is_the_same_however_many_came_before():
    config = load_config(SETTINGS, [])
    company = Company(config, DAYS)
    cuts = [START, *(START + DAYS * DAY - hours * HOUR for hours in (30, 9, 5))]

    def last_report(looks):
        with open_pipeline(config) as stored:
            pipeline = stored.pipeline
            for start, stop in pairwise(cuts):
                for name, rows in company.emitted.items():
                    table = rows.between(start - 1, stop - 1).table
                    labels = name != OWN and (name,)
                    pipeline.add(table_to_batch(table, config, NOW, labels=labels))
                pipeline.advance(NOW)
                if looks:
                    report(pipeline.snapshot())
            return report(pipeline.snapshot())["models"]

    unseen = last_report(looks=False)
    assert unseen["champion"]["projected"]
    assert_same(last_report(looks=True), unseen)
