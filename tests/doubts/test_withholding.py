from monitor.doubts import Doubt
from monitor.doubts.withholding import doubted
from monitor.metrics.fact import Fact
from monitor.summaries.history import Span
from monitor.time import DAY, HOUR


def test_a_bad_hour_spoils_its_models_day_but_not_the_month():
    doubts = [Doubt(model="a", reason="", message="", spoils=Fact.MISSES, period=Span(0, HOUR))]
    assert doubted(doubts, "a", Span(0, DAY)) == Fact.MISSES
    assert doubted(doubts, "b", Span(0, DAY)) == Fact.NONE
    assert doubted(doubts, "a", Span(HOUR, DAY)) == Fact.NONE
    assert doubted(doubts, "a", Span(0, 30 * DAY)) == Fact.NONE
