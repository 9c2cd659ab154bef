"""How a drift detector opens an alarm and follows it to its end, and when it learns."""

from collections.abc import Generator, Iterator

import numpy as np
from msgspec import structs

from monitor.alerts.baseline import Periods, widened
from monitor.alerts.detector import Finding
from monitor.alerts.drift_state import Alarm, DriftState
from monitor.alerts.learner import Learner
from monitor.alerts.measures import within
from monitor.alerts.sequential import DECISIVE, SIZES, cusum, shiryaev_roberts
from monitor.alerts.timelines import CANARY, LOOK_BACK, NEVER, TOTAL
from monitor.arrays import Floats, quotient, ratio
from monitor.state.schema import Episode
from monitor.summaries.tables.periods import SEGMENT_HOURS
from monitor.time import DAY, HOUR, UNDATED, WEEK

_MOST_FROM_BURST, _MOST_FROM_HOUR = 3.0, 7.0
"""Evidence, where one card could have caused it and where not. A day may give twice as much."""
_WITNESS = 3.5
"""The most evidence that the frauds' scores can add to that of their outcomes."""
_RECOVERY = 3.0, 6.0
"""The evidence that one needs: the more, the longer the change has gone on being confirmed."""
SETTLES_AFTER = 2 * WEEK
_SEGMENT_RETIRES_AFTER = 30 * DAY


class DriftRun(Learner):
    def step(self) -> Iterator[Finding | int]:
        drift, state, view = self.drift, self.state, self.view
        period, delay = drift.period(view), drift.measure.delay(view)
        closed = min(drift.measure.closed_until(view), view.progress.watermark - view.stragglers)
        closed = min(closed, view.timelines.latest + HOUR) // period * period
        if state.judged_until == UNDATED and view.resumed > UNDATED:
            if closed < view.began // period * period:
                return  # All that has matured is its predecessor's.
            resumed = min(max(view.resumed - delay, view.began), closed)
            since = view.normal_since(drift.alert)[0]
            state.judged_until = resumed // period * period
            state.normal_since = since if since <= view.resumed else UNDATED
            yield from self._start_anew("restarted")
            yield from self._judge_until(state.judged_until)
            state.last_data = state.judged_until
            yield from self._adopt(view.held.get(drift.alert))
        if view.starts_anew(drift.alert, state.normal_since):
            since, resolution = view.normal_since(drift.alert)
            yield from self._judge_until(min(closed, (since - delay) // period * period))
            state.normal_since = since
            yield from self._start_anew(resolution)
        if closed > state.judged_until:
            # A baseline learned before labels were known to come this late has too few misses.
            later = delay > 2 * state.maturity + HOUR and not state.alarm
            if later or state.terms != drift.measure.terms(view).as_numbers():
                yield from self._start_anew("restarted")
            yield from self._judge_until(closed)

    def _start_anew(self, resolution: str) -> Iterator[Finding]:
        """Forgets the baseline. The new one begins with what the timelines still have."""
        state, view, measure = self.state, self.view, self.drift.measure
        judged, since = state.judged_until, state.normal_since
        if state.alarm:
            self.refit()
            yield from self._findings(
                state.alarm, max(since - measure.delay(view), judged), resolution
            )
        first = -(-max(since, judged - LOOK_BACK) // DAY) * DAY
        terms = measure.terms(view).as_numbers()
        fresh = DriftState(judged, since, terms, measure.delay(view))
        fresh.learned_until = fresh.calm_since = first
        for name, value in structs.asdict(fresh).items():
            setattr(state, name, value)

    def _judge_until(self, until: int) -> Iterator[Finding | int]:
        """Judges up to each `next_lesson`, and then adds the days that have proved calm to the
        baseline."""
        state, timelines, self.until = self.state, self.view.timelines, until
        self.refit()
        while True:
            if state.next_lesson == NEVER:
                if (first := timelines.first_from(state.learned_until)) is None or first >= until:
                    break
                state.began = min(state.began, first)
                state.learned_until = first // DAY * DAY
                state.next_lesson = (first + 2 * DAY - 4 * HOUR) // DAY * DAY
                state.judged_until = max(state.judged_until, state.learned_until)
            end = min(until, state.next_lesson)
            while self.normals and state.judged_until < end:
                judge = self._follow(state.alarm, end) if state.alarm else self._search(end)
                state.judged_until = yield from judge
            state.judged_until = max(state.judged_until, end)
            if end < state.next_lesson:
                break
            yield end + self.drift.measure.delay(self.view)
            # What is learned has first had time to show a change, and more as there is more.
            wait = min(max((end - state.began) // (4 * DAY), 1), 7) * DAY
            self.learn(state.learned_until, end - wait * state.ready, self._abnormal())
            silent = not timelines.rows("periods", state.learned_until, end)
            state.next_lesson = NEVER if silent else end + wait
        state.judged_until = max(state.judged_until, until)

    def _abnormal(self) -> list[tuple[int, int]]:
        """Nothing is learned from an episode of this alert, or from one that says that the model
        is not itself: fewer false alarms may be a symptom too."""
        own = self.drift.alert, "flag_rate_shift"
        return self.view.spans(lambda e: e.pages or e.alert in own)

    def _ratios(self, periods: Periods, which: int = 0) -> tuple[Floats, Floats]:
        """The sizes, and by period, column and size the evidence for each."""
        effect = self.effect_of(self.measures[which])
        sizes = SIZES[effect.least < SIZES]
        # Scores are skewed, so that a normal likelihood would overrate the largest step.
        sizes = np.minimum(sizes, SIZES[-2]) if which else sizes
        sizes = np.r_[sizes, -sizes] if effect.either_way else sizes
        ratios = self.normals[which].ratios(periods, sizes, effect.least, effect.points)
        most = np.where(self.drift.bursty & (sizes > 0), _MOST_FROM_BURST, _MOST_FROM_HOUR)
        return sizes, np.minimum(ratios, most * (1 + (periods.lengths > HOUR))[:, None, None])

    def _search(self, end: int) -> Generator[Finding, None, int]:
        """Until the statistic, averaged over sizes and columns, passes its limit."""
        state, paths, start = self.state, [], self.state.judged_until
        end = min(end, start // DAY * DAY + SEGMENT_HOURS)
        for which, normal in enumerate(self.normals):
            periods = self.periods(start, end, which)
            ratios = self._ratios(periods, which)[1]
            before = np.full(ratios.shape[1:], -DECISIVE)
            if which < len(state.evidence):
                before[: state.evidence.shape[1]] = state.evidence[which]
            # Silence is no chance of a change, or enough of it would raise an alarm.
            chance = np.minimum(quotient(periods.exposure, normal.daily), 1)
            paths.append(shiryaev_roberts(before, ratios, chance[..., None]))
        ends = periods.starts + periods.lengths
        state.last_data = int(ends[periods.exposure[:, TOTAL] > 0].max(initial=state.last_data))
        odds = (np.exp(np.minimum(path, 2 * DECISIVE)) for path in paths)
        own, *witness = (np.einsum("pcs->pc", each) / each.shape[-1] for each in odds)
        own = np.clip(witness[0], own, own * np.exp(_WITNESS)) if witness else own
        own = own * self._priors()
        crossed = np.flatnonzero(own.sum(axis=1) > self.view.days_per_false_alarm(self.drift.alert))
        if not len(crossed):
            state.evidence = np.array([path[-1] for path in paths])
            return end
        now = int(ends[crossed[0]])
        state.evidence = np.zeros((0, 0, 0))
        alarm = self._locate(int(own[crossed[0]].argmax()), now)
        if self._review(alarm):
            state.alarm = alarm
            yield from self._findings(alarm, now)
        else:
            state.calm_since = now
        return now

    def _priors(self) -> Floats:
        """Most for the total. A large segment is the likelier place for a change that matters."""
        normal = self.normals[0]
        if self.state.by_quantile:
            return np.full(len(normal.daily), 1 / len(normal.daily))
        priors = self.mix.sum(axis=1) * (normal.known > 0)
        priors = priors * (normal.daily / normal.daily[TOTAL] + 1 / max(priors.sum(), 1))
        priors = 0.3 * priors / (priors.sum() or 1)
        priors[CANARY] = 0.1 * bool(self.view.timelines.versions)
        priors[TOTAL] = 1 - priors.sum()
        return np.asarray(priors)

    def _locate(self, column: int, now: int) -> Alarm:
        """The start and the size that make the recent periods likeliest."""
        first = max(-(-(now - LOOK_BACK) // DAY) * DAY, self.state.calm_since, self.state.began)
        periods = self.periods(min(first // HOUR * HOUR, now - self.drift.period(self.view)), now)
        sizes, ratios = self._ratios(periods)
        by_start = np.cumsum(ratios[::-1, column], axis=0)[::-1]
        at, size = np.unravel_index(by_start.argmax(), by_start.shape)
        odds, release = np.exp(by_start[:, size] - by_start.max()), None
        for time, version, predecessor in self.view.timelines.releases:
            index = np.searchsorted(periods.starts, time, "right") - 1
            # A release is as likely a cause as all the other hours of a week together.
            likely = odds[index] * WEEK > odds @ periods.lengths
            if time < now and index >= 0 and (likely or column == CANARY):
                at, release = index, (version, predecessor)
        start = int(periods.starts[at])
        alarm = Alarm(column=column, start=start, opened=now, size=sizes[size], until=start)
        alarm.release, alarm.last_data = release, now
        self._extend(alarm, now)
        return alarm

    def _extend(self, alarm: Alarm, until: int) -> None:
        start, columns = max(alarm.until, until - LOOK_BACK), len(self.view.timelines.columns)
        alarm.sums = widened(alarm.sums, columns)
        alarm.tally = widened(alarm.tally, len(self.normals[0].rate))
        if until > start:
            periods, alarm.until = self.periods(start, until), until
            parts = periods.harm, self.normals[0].expected(periods), periods.exposure
            alarm.tally = alarm.tally + np.sum(parts, axis=1)
            hours, days_until = np.arange(start, until, HOUR), self.days_until(until)
            lengths = np.where(hours < days_until, DAY, HOUR)
            judged = ~within(hours // lengths * lengths, lengths, self.view.ignored)
            cells = self.view.timelines.cells(start, until, days_until)
            alarm.sums = alarm.sums + cells.summed(judged)

    def _review(self, alarm: Alarm) -> bool:
        """A recovery must rule out a step well short of the one seen, yet clear within days."""
        normal = self.normals[0]
        column = alarm.column = self.drift.blame(self, alarm, normal)
        harm, expected, exposure = alarm.tally[:, column]
        seen = np.diff(normal.family.link(ratio([expected, harm], exposure) / normal.scale))[0]
        daily = quotient(normal.daily * normal.variance, normal.dispersion)[column]
        clear = max(0.5, 2 * self.drift.effect.least, float(quotient(2, daily, 4.0)) ** 0.5)
        alarm.size = float(np.sign(alarm.size) * np.fmin(np.fmax(0.75 * abs(seen), 0.3), clear))
        if column == CANARY and not self.state.by_quantile:
            past = [own[1:] for own in self.view.timelines.releases if own.time < alarm.until]
            alarm.release = alarm.release or (past[-1] if past else None)
        return self.drift.review(self, alarm)

    def _follow(self, alarm: Alarm, end: int) -> Generator[Finding, None, int]:
        """An open alarm, up to the next midnight."""
        state, effect, column = self.state, self.drift.effect, alarm.column
        end = min(end, state.judged_until // DAY * DAY + DAY)
        periods = self.periods(state.judged_until, end)
        ratios = self.normals[0].ratios(
            periods, np.array([alarm.size]), effect.least / 2, effect.points / 2
        )
        ends, columns = periods.starts + periods.lengths, np.full(len(ratios), column)
        if column == CANARY and not state.by_quantile:
            # Once it has been taken back, or has taken over, the total tells how things stand.
            hours = self.view.timelines.cells(
                state.judged_until, end, end if len(ends) == 1 else UNDATED
            )
            columns *= hours["weight"][:, : len(ends), CANARY].sum(axis=0) > 0
        rows = np.arange(len(ends)), columns
        has_data = periods.exposure[rows] > 0
        most = _MOST_FROM_HOUR * (periods.lengths / HOUR) ** 0.25
        steps = ratios[rows][:, 0].clip(-most / 2, most) * has_data
        recovery, support = cusum(alarm.recovery, -steps), alarm.support + steps.cumsum()
        needed = np.clip(_RECOVERY[0] + (support + recovery) / 2, *_RECOVERY)
        over = np.flatnonzero(recovery > needed)
        last = int(over[0]) if len(over) else len(ends) - 1
        alarm.recovery, alarm.support, now = recovery[last], support[last], int(ends[last])
        still_bad = has_data & (recovery == 0) & (ends <= now)
        self._extend(alarm, int(ends[still_bad].max(initial=alarm.until)))
        alarm.last_data = int(ends[has_data].max(initial=alarm.last_data))
        state.last_data = int(ends[periods.exposure[:, TOTAL] > 0].max(initial=state.last_data))
        resolution = (
            "recovered" if len(over) else self._at_midnight(alarm) if now % DAY == 0 else None
        )
        yield from self._findings(alarm, now, resolution)
        if resolution:
            state.alarm, state.calm_since = None, now
        if resolution == "settled":
            self.settle(now - WEEK, now)
        return now

    def _at_midnight(self, alarm: Alarm) -> str | None:
        self._review(alarm)
        if self.state.last_data - alarm.last_data >= _SEGMENT_RETIRES_AFTER:
            return "retired"
        lasted = alarm.last_data - alarm.opened >= SETTLES_AFTER and self.drift.effect.rolls
        return "settled" if lasted and not (alarm.pages or self.view.is_paging()) else None

    def _adopt(self, episode: Episode | None) -> Iterator[Finding]:
        """An episode that was open when the baseline had to be learned again."""
        state, measure, now = self.state, self.drift.measure, self.state.judged_until
        if not episode or episode.baseline is None or episode.current is None:
            return
        columns = self.view.timelines.columns
        column = columns.index(episode.segment) if episode.segment in columns else TOTAL
        usual, seen = measure.harm_of(episode.baseline), measure.harm_of(episode.current)
        if older := not self.normals:
            self.settle(now // DAY * DAY - WEEK, now // DAY * DAY)
        if not self.normals:
            return
        normal = self.normals[0]
        column = int(np.abs(normal.rate - usual).argmin()) if state.by_quantile else column
        if older:
            # All that the timelines have is part of it, so its own baseline has to serve.
            step = np.diff(measure.family.link(np.array([normal.rate[column], usual])))[0]
            state.baselines[0].move(step, measure.family)
            state.sums[:, list(measure.terms(self.view).harm)] *= np.exp(step)
            self.refit()
        start = min(episode.change_start or now, now - HOUR) // HOUR * HOUR
        alarm = Alarm(
            column=column,
            start=start,
            opened=episode.opened or now,
            size=np.sign(seen - usual) or 1,
            until=start,
        )
        state.alarm, alarm.last_data, alarm.support = alarm, now, DECISIVE
        alarm.costs = self.drift.alert != "cost_rise" and "cost_rise" in self.view.held
        self._extend(alarm, now)
        self._review(alarm)
        yield from (
            structs.replace(own, time=self.view.resumed) for own in self._findings(alarm, now)
        )

    def _findings(
        self, alarm: Alarm, time: int, resolution: str | None = None
    ) -> Iterator[Finding]:
        delay = self.drift.measure.delay(self.view)
        alarm.sums = widened(alarm.sums, len(self.view.timelines.columns))
        version, predecessor = alarm.release or (None, None)
        for finding in self.drift.findings(self, alarm):
            yield structs.replace(
                finding,
                time=time + delay,
                delay=delay,
                resolution=resolution,
                change_start=alarm.start,
                pages=alarm.pages,
                version=version,
                predecessor=predecessor,
            )
