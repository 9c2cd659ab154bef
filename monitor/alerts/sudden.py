"""The sudden path: a jump so large that it shows with no history and no clock.

Blocks of offsets are cut into samples, and river's Page-Hinkley test compares each with a
reference of those before it. The test is not stored: it is run anew over the few since then.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from msgspec import field, structs

from monitor.alerts.blocks import BlockQueue
from monitor.alerts.detector import Finding, Readiness, View
from monitor.alerts.drifts import LEAST_OWN_COST
from monitor.alerts.jumps import JUMPS, Column, Jump, usual_loss
from monitor.alerts.measures import COST, MISS_PRICE, Measure, Sums, within
from monitor.alerts.sequential import cusum
from monitor.alerts.timelines import Cells
from monitor.arrays import Floats, Ints, ratio
from monitor.state.cache import Cache
from monitor.time import DAY, HOUR, UNDATED

Read = Callable[[Measure], Sums]

_FEWEST, _REFERENCE = 24, 256
"""Samples' worth of events before anything is judged, and samples that are judged against."""
_FEWEST_SAMPLES = 4
"""A block may make one large sample, and it takes a few to show their noise."""
_LEAST_BURST = 3.5
"""Whatever has been measured, one card's frauds must not pass for a collapse."""
_EVIDENCE = 7.0, 10.0
"""The range of the log-likelihood ratio that an alarm needs."""
_RECOVERY_STEP, _RECOVERY = 0.9, 4.0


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
            read = cache(partial(Measure.read, sums=cells, view=view))
            applying = (search for search in searches if search.applies)
            found = [pair for search in applying for pair in search.run(time, cells, read)]
            # Timestamps may tie or be absent, so it takes the blocks to put findings in order.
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
            usual = measure.harm_of(held.baseline)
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

    def run(self, time: Ints, cells: Cells, read: Read) -> Iterator[tuple[int, Finding]]:
        """Each finding, with the block that led to it."""
        view, memory, (samples, blocks) = self.view, self.memory, self._cut(time, cells, read)
        since, resolution = view.normal_since(self.jump.alert)
        if view.starts_anew(self.jump.alert, memory.normal_since) and time[-1] >= since:
            at, block = samples[:, Column.TIME].searchsorted(since), int(time.searchsorted(since))
            yield from self._scan(samples[:at], blocks)
            memory.normal_since, samples, blocks = since, samples[at:], blocks[at:]
            yield from ((block, finding) for finding in self._start_anew(since, resolution))
        yield from self._scan(samples, blocks)

    def _cut(self, time: Ints, cells: Cells, read: Read) -> tuple[Floats, Ints]:
        """The samples that these blocks complete, and the block that ends each."""
        jump, memory = self.jump, self.memory
        own, cost, price = read(jump.measure), read(COST), read(MISS_PRICE)
        count = cells["events"][list(jump.counted)].sum(0).round()
        sums = np.array([0 * time, count, *own[:2], cells["weight"].sum(0), *cost[:2], price.harm])
        sums[:, within(time, 1, self.view.ignored)] = 0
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
            if memory.alarm:
                used, resolution = self._await_recovery(memory.alarm, samples[at:])
            else:
                wait = self._await_jump if len(memory.reference) else self._await_reference
                used, resolution = wait(samples[at:]), None
            at += used
            if memory.alarm:
                found = self._findings(memory.alarm, int(samples[at - 1, Column.TIME]), resolution)
                yield from ((blocks[at - 1], finding) for finding in found)
                memory.alarm = None if resolution else memory.alarm

    def _start_anew(self, time: int, resolution: str) -> Iterator[Finding]:
        if self.memory.alarm:
            yield from self._findings(self.memory.alarm, time, resolution)
        self.memory.alarm = None
        self.memory.reference = self.memory.recent = _no_samples()

    def _await_reference(self, samples: Floats) -> int:
        """Like the other two, returns how many of the samples it has used."""
        memory, had = self.memory, len(self.memory.recent)
        recent = np.concatenate([memory.recent, samples[:_FEWEST]])
        enough = recent[:, Column.COUNT].cumsum() >= _FEWEST * self.jump.size
        enough[: max(had, _FEWEST_SAMPLES - 1)] = False
        if not enough.any():
            memory.recent = recent
            return len(recent) - had
        memory.reference, memory.recent = recent[: enough.argmax() + 1], _no_samples()
        return len(memory.reference) - had

    def _await_jump(self, samples: Floats) -> int:
        """The reference takes in what has passed, but for the end, where a jump may have begun."""
        memory, had, known = self.memory, len(self.memory.recent), len(self.memory.reference)
        room = max(known * (1 + (known >= _REFERENCE)), had + 1)
        recent = np.concatenate([memory.recent, samples[: room - had]])
        if found := self._test(recent, had):
            recent, memory.recent = recent[:found], _no_samples()
        elif len(recent) == room:
            passed = room - min(room // 3, _FEWEST)
            memory.reference = np.concatenate([memory.reference, recent[:passed]])[-_REFERENCE:]
            memory.recent = recent[passed:]
        else:
            memory.recent = recent
        return len(recent) - had

    def _test(self, recent: Floats, had: int) -> int | None:
        """After how many of the samples a test fires, if one does."""
        jump, family, reference = self.jump, self.jump.measure.family, self.memory.reference
        usual, time = jump.usual(reference), reference[:, Column.TIME]
        if not usual > 0:
            return None
        values, burst = jump.values(recent, reference, usual), self._burst(usual)
        each = reference[:, Column.COUNT].mean() / max(burst, _LEAST_BURST * jump.unit(usual))
        level = family.link(usual) + 1 / np.sqrt(each * len(reference) * family.variance(usual))
        days = len(JUMPS) * self.view.days_per_false_alarm("sudden")
        evidence = np.clip(np.log(len(time) * days * DAY / max(np.ptp(time), 1)) - 1, *_EVIDENCE)
        within_the_hour = int(recent[:, Column.TIME].searchsorted(time[0] + HOUR, "right"))
        fired = []
        for targets, stop in (jump.targets, len(values)), (jump.brief, within_the_hour):
            for step in (family.link(target) - family.link(usual) for target in targets(usual)):
                line, threshold = jump.limits(family.even(level, step), evidence / step / each)
                if end := _page_hinkley(values[:stop], usual, line, threshold):
                    start = int(np.r_[0, (values[:end] - line).cumsum()].argmin())
                    fired.append((max(end, had + 1), start))
        if not fired:
            return None
        end, start = min(fired)
        began = max(np.r_[time[-1], recent[:, Column.TIME]][start], self.view.began)
        if not self._one_entity(int(began), recent[start:end]):
            cost = usual_loss(*reference[:, [Column.COST, Column.LABELLED]].T)
            alarm = self.memory.alarm = self._alarm(int(began), usual, float(cost), burst)
            alarm.bad = recent[start:end].sum(0)
            dearer = ratio(*alarm.bad[[Column.COST, Column.LABELLED]]) > (1 + LEAST_OWN_COST) * cost
            alarm.costs = bool(dearer) and jump.alert == "recall_drop"
        return end

    def _burst(self, usual: float) -> float:
        """From the differences between neighbouring groups of samples, which hold a burst whole."""
        reference = self.memory.reference
        group = max(len(reference) // _FEWEST, 1)
        sums = np.convolve(self.jump.values(reference, reference, usual), np.ones(group), "valid")
        variance = np.mean((sums[group:] - sums[:-group]) ** 2) / (2 * group)
        return float(
            variance * reference[:, Column.COUNT].mean() / self.jump.measure.family.variance(usual)
        )

    def _one_entity(self, start: int, samples: Floats) -> bool:
        end, count = int(samples[-1, Column.TIME]) + 1, samples[:, Column.COUNT].sum()
        rows = self.view.timelines.rows("bursts", max(start // HOUR * HOUR, 0), end)
        return bool(rows) and rows["events"].max() > count / 2

    def _alarm(self, start: int, usual: float, cost: float, burst: float) -> JumpAlarm:
        family, nothing = self.jump.measure.family, np.zeros(len(Column))
        unit = self.jump.unit(usual)
        line = max(float(family.even(family.link(usual), _RECOVERY_STEP)), usual + 0.03 * unit)
        gain = _RECOVERY_STEP / max(burst, unit)
        return JumpAlarm(start, usual, cost, gain, line, nothing, nothing)

    def _await_recovery(self, alarm: JumpAlarm, samples: Floats) -> tuple[int, str | None]:
        samples = samples[:_REFERENCE]
        values = self.jump.values(samples, self.memory.reference, alarm.usual)
        steps = alarm.gain * samples[:, Column.COUNT] * (alarm.line - values)
        steps = np.minimum(steps, _RECOVERY / 3) * (samples[:, Column.EXPOSURE] > 0)
        recovery = cusum(alarm.recovery, steps)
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
            for own in self.view.timelines.releases
            if alarm.start - 2 * HOUR < own.time <= min(time, alarm.start + HOUR)
        )
        _, version, predecessor = max(near, default=(0, None, None))
        extra = (harm - alarm.usual * exposure) * (1 if measure is COST else ratio(miss_cost, harm))
        priced = (
            self.jump.alert in ("cost_rise", "recall_drop") and self.view.timelines.task == "binary"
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
