"""The sudden path: a jump so large that it shows with no history and no clock.

Blocks of offsets are cut into samples, and river's Page-Hinkley test compares each with a
reference of those before it. The test is not stored: it is run anew over the few since then.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from msgspec import field, structs

from monitor.alerts import measures
from monitor.alerts.blocks import BlockQueue
from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.drifts import LEAST_OWN_COST
from monitor.alerts.measures import BINARY, COST, MISS_PRICE, Measure, within
from monitor.alerts.sequential import SHARE, cusum
from monitor.alerts.timelines import Cells
from monitor.arrays import Floats, Ints, quotient, ratio
from monitor.events.batch import Outcome
from monitor.metrics.definitions import RECALL
from monitor.state.cache import Cache
from monitor.time import DAY, HOUR, UNDATED

_FEWEST, _REFERENCE = 24, 256
"""Samples' worth of events before anything is judged, and samples that are judged against."""
_LEAST_BURST = 3.5
"""Whatever has been measured, one card's frauds must not pass for a collapse."""
_EVIDENCE = 7.0, 10.0
"""The range of the log-likelihood ratio that an alarm needs."""
_RECOVERY_STEP, _RECOVERY = 0.9, 4.0
_MOST_LOSS = 6
"""Times the usual one, so that no single loss raises an alarm."""
_MOST_FLAGGED = 0.7
"""A model that flags more than this, and used to flag less than half as much, has broken."""


class Column(IntEnum):
    TIME = 0
    COUNT = 1
    HARM = 2
    EXPOSURE = 3
    EVENTS = 4
    COST = 5
    LABELLED = 6
    MISS_COST = 7


@dataclass(frozen=True)
class Jump:
    alert: str
    measure: Measure
    counted: tuple[Outcome, ...]
    size: int
    """So many of those make a sample."""
    targets: Callable[[float], list[float]]
    """From the usual level, those that are looked for."""
    brief: Callable[[float], list[float]] = lambda _: []
    """Smaller ones, which a daily cycle could cause. They apply among samples within an hour."""


JUMPS = (
    Jump("cost_rise", COST, tuple(RECALL), 8, lambda _: [], lambda cost: [3 * cost]),
    Jump("error_rise", measures.ERRORS, (Outcome.ERROR,), 8, lambda _: [], lambda mae: [2 * mae]),
    Jump(
        "recall_drop",
        measures.MISSES,
        tuple(RECALL),
        8,
        lambda missed: [1 - (1 - missed) * left for left in (0.1, 0.5)],
        lambda missed: [1 - (1 - missed) * 0.75],
    ),
    Jump(
        "flag_rate_shift",
        measures.FLAGS,
        BINARY,
        64,
        lambda flags: [0.95] * (2 * flags < _MOST_FLAGGED),
    ),
)


def _no_samples() -> Floats:
    return np.zeros((0, len(Column)))


class JumpAlarm(Cache):
    start: int
    usual: float
    usual_cost: float
    gain: float
    """Of evidence, for each unit that a sample lies from the line."""
    line: float
    bad: Floats
    """The sums from the start to where the evidence of a recovery begins,"""
    after: Floats
    """and from there on."""
    recovery: float = 0.0
    costs: bool = False


class Memory(Cache):
    reference: Floats = field(default_factory=_no_samples)
    recent: Floats = field(default_factory=_no_samples)
    rest: Floats = field(default_factory=lambda: np.zeros(len(Column)))
    """The unfinished sample."""
    count: int = 0
    alarm: JumpAlarm | None = None
    normal_since: int = UNDATED
    terms: list[list[float]] = field(default_factory=list)


class SuddenState(Cache):
    queue: BlockQueue = field(default_factory=BlockQueue)
    memories: list[Memory] = field(default_factory=lambda: [Memory() for _ in JUMPS])

    def inherit(self, predecessor: "SuddenState") -> None:
        for own, other in zip(self.memories, predecessor.memories, strict=True):
            if len(other.reference) and not own.alarm:
                own.recent = np.r_[own.reference, own.recent][-_REFERENCE:]
                own.reference, own.terms = other.reference, other.terms


class Sudden:
    state_type = SuddenState
    version = 2

    def readiness(self, state: SuddenState, view: View) -> dict[str, Readiness]:
        """With timestamps it is the hourly test that says whether an alert is fully watching."""
        pairs = zip(JUMPS, state.memories, strict=True)
        return {
            jump.alert: "watching" for jump, own in pairs if len(own.reference) and view.undated
        }

    def step(self, state: SuddenState, view: View) -> Iterator[Finding]:
        searches = [
            _Search(part, *pair, view)
            for part, pair in enumerate(zip(JUMPS, state.memories, strict=True))
        ]
        yield from (finding for search in searches for finding in search.prepare())
        for time, cells in state.queue.release(view):
            # Timestamps may tie or be absent, so it takes the blocks to put findings in order.
            found = [
                pair for search in searches if search.applies for pair in search.run(time, cells)
            ]
            yield from (finding for _, finding in sorted(found, key=lambda pair: pair[0]))


@dataclass(frozen=True)
class _Search:
    """For one jump, in one step."""

    part: int
    jump: Jump
    memory: Memory
    view: View

    @property
    def applies(self) -> bool:
        measure, view = self.jump.measure, self.view
        return measure.applies(view) and not (measure.needs_labels and view.late)

    def prepare(self) -> Iterator[Finding]:
        view, memory, measure = self.view, self.memory, self.jump.measure
        held = view.held.get(self.jump.alert)
        if held and held.baseline and held.current is not None and not memory.alarm:
            usual = 1 - held.baseline if measure.inverted else held.baseline
            memory.alarm = self._alarm(held.change_start or UNDATED, usual, np.nan, _LEAST_BURST)
            memory.normal_since = view.normal_since(self.jump.alert)[0]
            yield from self._findings(memory.alarm, view.resumed)
        terms = measure.terms(view).as_numbers()
        # Where labels have turned out to be late, mature data must first have its say.
        over = (
            memory.alarm
            and not self.applies
            and view.progress.mature_until > memory.alarm.start + DAY
        )
        if over or terms != (memory.terms or terms):
            yield from self._start_anew(view.progress.watermark, "restarted")
        memory.terms = terms

    def run(self, time: Ints, cells: Cells) -> Iterator[tuple[int, Finding]]:
        """Each finding, with the block that led to it."""
        view, memory, (samples, blocks) = self.view, self.memory, self._cut(time, cells)
        at, stop = 0, len(samples)
        since, resolution = view.normal_since(self.jump.alert)
        if view.starts_anew(self.jump.alert, memory.normal_since) and time[-1] >= since:
            at = int(np.searchsorted(samples[:, Column.TIME], since))
            yield from self._scan(samples[:at], blocks)
            memory.normal_since = since
            yield from (
                (int(time.searchsorted(since)), own) for own in self._start_anew(since, resolution)
            )
        yield from self._scan(samples[at:stop], blocks[at:])

    def _cut(self, time: Ints, cells: Cells) -> tuple[Floats, Ints]:
        """The samples that these blocks complete, and the block that ends each."""
        view, jump, memory = self.view, self.jump, self.memory
        own, cost, price = (m.read(cells, view) for m in (jump.measure, COST, MISS_PRICE))
        count = cells["events"][list(jump.counted)].sum(0).round()
        sums = np.array([0 * time, count, *own[:2], cells["weight"].sum(0), *cost[:2], price.harm])
        sums *= ~within(time, 1, view.ignored)
        counted = (memory.count + sums[Column.COUNT].cumsum()).astype(np.int64)
        ends = np.flatnonzero(np.diff(counted // jump.size, prepend=0))
        samples = np.add.reduceat(np.c_[sums, np.zeros(len(sums))], np.r_[0, ends + 1], axis=1).T
        samples[0] += memory.rest
        samples[:-1, Column.TIME] = time[ends]
        memory.rest, memory.count = samples[-1].copy(), int(counted[-1] % jump.size)
        return samples[:-1], ends

    def _scan(self, samples: Floats, blocks: Ints) -> Iterator[tuple[int, Finding]]:
        memory, at = self.memory, 0
        while at < len(samples):
            used, resolution = (
                self._await_recovery(memory.alarm, samples[at:])
                if memory.alarm
                else (self._await_jump(samples[at:]), None)
            )
            at += used
            if memory.alarm:
                found = self._findings(memory.alarm, int(samples[at - 1, Column.TIME]), resolution)
                yield from ((blocks[at - 1], finding) for finding in found)
                memory.alarm = None if resolution else memory.alarm

    def _start_anew(self, time: int, resolution: str) -> Iterator[Finding]:
        if self.memory.alarm:
            yield from self._findings(self.memory.alarm, time, resolution)
        self.memory.alarm, self.memory.reference, self.memory.recent = (
            None,
            _no_samples(),
            _no_samples(),
        )

    def _await_jump(self, samples: Floats) -> int:
        """The reference takes in what has passed, but for the end, where a jump may have begun."""
        memory, had = self.memory, len(self.memory.recent)
        room = max(len(memory.reference) * (1 + (len(memory.reference) >= _REFERENCE)), 4, had + 1)
        recent = np.r_[memory.recent, samples[: (room if len(memory.reference) else had + 1) - had]]
        if not len(memory.reference):
            enough = len(recent) > 3 and recent[:, Column.COUNT].sum() >= _FEWEST * self.jump.size
            memory.reference, memory.recent = (
                (recent, recent[:0]) if enough else (recent[:0], recent)
            )
        elif found := self._test(recent, had):
            recent, memory.recent = recent[:found], recent[:0]
        elif len(recent) == room:
            passed = room - min(room // 3, _FEWEST)
            memory.reference = np.r_[memory.reference, recent[:passed]][-_REFERENCE:]
            memory.recent = recent[passed:]
        else:
            memory.recent = recent
        return len(recent) - had

    def _test(self, recent: Floats, had: int) -> int | None:
        """After how many of the samples a test fires, if one does."""
        jump, family, reference = self.jump, self.jump.measure.family, self.memory.reference
        usual, time = _usual(reference, family is SHARE), reference[:, Column.TIME]
        if not usual > 0:
            return None
        values, burst = self._values(recent, usual), self._burst(usual)
        each = reference[:, Column.COUNT].mean() / max(
            burst, _LEAST_BURST * (1 if family is SHARE else usual)
        )
        level = family.link(usual) + 1 / np.sqrt(each * len(reference) * family.variance(usual))
        days = len(JUMPS) * self.view.days_per_false_alarm("sudden")
        evidence = np.clip(np.log(len(time) * days * DAY / max(np.ptp(time), 1)) - 1, *_EVIDENCE)
        within_the_hour = int(recent[:, Column.TIME].searchsorted(time[0] + HOUR, "right"))
        fired = []
        for targets, stop in (jump.targets, len(values)), (jump.brief, within_the_hour):
            for step in (family.link(target) - family.link(usual) for target in targets(usual)):
                line, threshold = family.even(level, step), evidence / step / each
                if jump.measure is measures.FLAGS:
                    line, threshold = max(line, _MOST_FLAGGED), 0.75
                if end := _page_hinkley(values[:stop], usual, line, threshold):
                    start = int(np.r_[0, (values[:end] - line).cumsum()].argmin())
                    fired.append((max(end, had + 1), start))
        if not fired:
            return None
        end, start = min(fired)
        began = max(np.r_[time[-1], recent[:, Column.TIME]][start], self.view.began)
        if not self._one_entity(int(began), recent[start:end]):
            cost = _usual_loss(*reference[:, [Column.COST, Column.LABELLED]].T)
            alarm = self.memory.alarm = self._alarm(int(began), usual, float(cost), burst)
            alarm.bad = recent[start:end].sum(0)
            dearer = ratio(*alarm.bad[[Column.COST, Column.LABELLED]]) > (1 + LEAST_OWN_COST) * cost
            alarm.costs = bool(dearer) and jump.alert == "recall_drop"
        return end

    def _values(self, samples: Floats, usual: float) -> Floats:
        values = quotient(samples[:, Column.HARM], samples[:, Column.EXPOSURE], usual)
        if self.jump.measure.family is not SHARE:
            return np.minimum(values, _MOST_LOSS * usual)
        # A model that fails leaves frauds as far apart as they were. A card being tested does not.
        apart = (
            quotient(own[:, Column.EVENTS], own[:, Column.COUNT])
            for own in (samples, self.memory.reference)
        )
        now, before = apart
        trust = (
            np.minimum(quotient(4 * now, float(np.median(before)), 1.0), 1) ** 3
            if len(before)
            else 1
        )
        return usual + (values - usual) * (trust if self.jump.measure.needs_labels else 1)

    def _burst(self, usual: float) -> float:
        """From the differences between neighbouring groups of samples, which hold a burst whole."""
        reference = self.memory.reference
        group = max(len(reference) // _FEWEST, 1)
        sums = np.convolve(self._values(reference, usual), np.ones(group), "valid")
        variance = np.mean((sums[group:] - sums[:-group]) ** 2) / (2 * group)
        return float(
            variance * reference[:, Column.COUNT].mean() / self.jump.measure.family.variance(usual)
        )

    def _one_entity(self, start: int, samples: Floats) -> bool:
        end, count = int(samples[-1, Column.TIME]) + 1, samples[:, Column.COUNT].sum()
        rows = self.view.record.rows("bursts", max(start // HOUR * HOUR, 0), end)
        return bool(rows) and rows["events"].max() > count / 2

    def _alarm(self, start: int, usual: float, cost: float, burst: float) -> JumpAlarm:
        family, nothing = self.jump.measure.family, np.zeros(len(Column))
        least = 1 if family is SHARE else usual
        line = max(
            float(family.even(family.link(usual), _RECOVERY_STEP)),
            usual + 0.03 * least,
        )
        return JumpAlarm(
            start, usual, cost, _RECOVERY_STEP / max(burst, least), line, nothing, nothing
        )

    def _await_recovery(self, alarm: JumpAlarm, samples: Floats) -> tuple[int, str | None]:
        samples = samples[:_REFERENCE]
        steps = (
            alarm.gain
            * samples[:, Column.COUNT]
            * (alarm.line - self._values(samples, alarm.usual))
        )
        recovery = cusum(
            alarm.recovery, np.minimum(steps, _RECOVERY / 3) * (samples[:, Column.EXPOSURE] > 0)
        )
        over = np.flatnonzero(recovery > _RECOVERY)
        used = int(over[0]) + 1 if len(over) else len(samples)
        if bad := int(np.flatnonzero(recovery[:used] == 0).max(initial=-1)) + 1:
            alarm.bad, alarm.after = alarm.bad + alarm.after + samples[:bad].sum(0), 0 * alarm.after
        alarm.after, alarm.recovery = alarm.after + samples[bad:used].sum(0), recovery[used - 1]
        return used, "recovered" if len(over) else None

    def _findings(
        self, alarm: JumpAlarm, time: int, resolution: str | None = None
    ) -> Iterator[Finding]:
        measure, (_, _, harm, exposure, _, cost, labelled, miss_cost) = self.jump.measure, alarm.bad
        near = (
            own
            for own in self.view.record.releases
            if alarm.start - 2 * HOUR < own.time <= min(time, alarm.start + HOUR)
        )
        _, version, predecessor = max(near, default=(0, None, None))
        extra = (harm - alarm.usual * exposure) * (1 if measure is COST else ratio(miss_cost, harm))
        priced = (
            self.jump.alert in ("cost_rise", "recall_drop") and self.view.record.task == "binary"
        )
        finding = Finding(
            alert=self.jump.alert,
            time=time,
            resolution=resolution,
            part=self.part,
            change_start=alarm.start,
            baseline=measure.shown(alarm.usual) if exposure else None,
            current=measure.shown(harm, exposure),
            extra_cost=float(extra) if priced and extra > 0 else None,
            pages=measure is not COST,
            version=version,
            predecessor=predecessor,
        )
        yield finding
        if alarm.costs:
            figures = {"baseline": alarm.usual_cost, "current": COST.shown(cost, labelled)}
            yield structs.replace(finding, alert="cost_rise", **figures)


def _usual(reference: Floats, is_share: bool) -> float:
    """A share has half an event of each kind added."""
    harm, exposure = reference[:, Column.HARM], reference[:, Column.EXPOSURE]
    if not is_share:
        return _usual_loss(harm, exposure)
    half = quotient(exposure.sum(), reference[:, Column.COUNT].sum()) / 2
    return float(ratio(harm.sum() + half, exposure.sum() + 2 * half))


def _usual_loss(harm: Floats, exposure: Floats) -> float:
    """Without the largest, which may be a freak."""
    rest = harm.argsort()[:-1]
    return float(ratio(harm[rest].sum(), exposure[rest].sum()))


def _page_hinkley(values: Floats, usual: float, line: float, threshold: float) -> int | None:
    """After how many values their sum above the line has passed the threshold."""
    if not cusum(0, values - line).max(initial=0) > threshold / 2:
        return None
    from river.drift import PageHinkley  # A second to import, which a calm stream is spared.

    test = PageHinkley(_REFERENCE, line - usual, threshold, alpha=1.0, mode="up")
    for count, value in enumerate([usual] * _REFERENCE + values.tolist(), 1 - _REFERENCE):
        test.update(value)
        if test.drift_detected:
            return count
    return None


SUDDEN = Sudden()
