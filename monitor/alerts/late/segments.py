"""What the mix of segments explains in maturing cohorts, and which segment a change is in."""

from typing import NamedTuple

import numpy as np

from monitor.alerts.detector import View
from monitor.alerts.sequential import divergence
from monitor.arrays import Bools, Floats, Ints, ratio
from monitor.events.batch import VERSION
from monitor.labels.triangle import Triangle
from monitor.summaries.cohort_grid import SEGMENT_MATURITIES
from monitor.summaries.table import Series, Table
from monitor.summaries.tables.cohorts import Count

CHANCE = 0.02
"""Of naming a segment when all have changed alike."""
_PRIOR = 0.5
_ALIKE = 5
"""Labels' worth of belief that a segment, or a cohort's mix, is like the others."""
_DECIDED = 1.2
"""Where the shares of misses and of catches differ by so much, a field follows the decision."""


class Culprit(NamedTuple):
    segment: Series
    usual_odds: float
    """Its odds of a miss over those of all events, in the reference."""
    odds: float
    """The same in the run."""


def mix_of(view: View, triangle: Triangle, normal: Bools) -> Floats:
    """By row: the factor on the odds of a miss that the segments of its catches lead one to expect,
    under the field that explains most."""
    table, field, versions = _segments(view)
    if not table:
        return np.ones(len(normal))
    missed, caught = (_by_row(table, triangle, kind) for kind in (Count.MISSED, Count.CAUGHT))
    overall = ratio(missed.sum(0) @ normal, caught.sum(0) @ normal)
    odds = (missed @ normal + _ALIKE) / (caught @ normal * overall + _ALIKE)
    member = (field == np.arange(field.max() + 1)[:, None]) & ~versions
    usual = ratio(member @ (caught @ normal * odds), member @ (caught @ normal))[:, None]
    steps = np.nan_to_num(
        np.log(ratio(member * odds @ caught + _ALIKE * usual, (member @ caught + _ALIKE) * usual))
    )
    factors: Floats = np.exp(steps[np.abs(steps).argmax(axis=0), np.arange(len(normal))])
    return factors


def _segments(view: View) -> tuple[Table, Ints, Bools]:
    """With each series' field, and whether it is a version."""
    table = view.timelines.inherited(view.delays.segments_of, "cohort")
    names = np.array([series.field for series in table.series], str)
    return table, np.unique(names, return_inverse=True)[1], names == VERSION


def responsible_segment(
    view: View, triangle: Triangle, run: Bools, reference: Bools, factor: float
) -> Culprit | None:
    """The one whose share of the misses has most surely outgrown its share of the catches.
    Labels are taken to be equally late in all segments."""
    table, field, versions = _segments(view)
    kept = np.arange(len(run)) < SEGMENT_MATURITIES * (triangle.lags - 2)
    if not table or not (reference & kept).any():
        return None
    misses, catches = (_by_row(table, triangle, kind) for kind in (Count.MISSED, Count.CAUGHT))
    missed, usual_missed, variance = _shares(misses, field, run, reference & kept)
    caught, usual_caught, more = _shares(catches, field, run, reference & kept)
    usual_odds, odds = ratio(usual_missed, usual_caught), ratio(missed, caught)
    # A version has no past, so it is held against those beside it.
    usual_odds[versions] = 1
    # One that has never had a catch has no odds to go by, and is due its usual share of the misses.
    due = _within(np.where(never := caught == 0, usual_missed, usual_odds * caught), field)
    had_misses = misses @ (reference & kept) > 0
    usual_odds[never], odds[never] = np.where(had_misses & ~versions, np.inf, 1)[never], np.inf
    decided = (
        np.bincount(field, np.abs(np.nan_to_num(usual_missed - usual_caught)))[field] > _DECIDED
    )
    outgrown = (missed > due) & (due > 0) & ~decided
    evidence = np.nan_to_num(ratio(np.where(outgrown, divergence(missed, due), 0), variance + more))
    # Its odds must have moved at least twice as far as those of the rest.
    evidence *= ratio(missed, due) > min(factor, 1e9) * ratio(1 - missed, 1 - due) ** 2
    best = int(evidence.argmax())
    if evidence[best] <= np.log(np.sum(missed > 0) / CHANCE + 1):
        return None
    return Culprit(table.series[best], float(usual_odds[best]), float(odds[best]))


def _by_row(table: Table, triangle: Triangle, kind: Count) -> Floats:
    """By series and row, in labels of the usual weight."""
    rows, row = len(triangle.cohorts), (triangle.now - 1 - table["cohort"]) // triangle.step
    chosen = (table["kind"] == kind) & (table["known"] < triangle.now) & (row < rows)
    cell = table["series"][chosen] * rows + row[chosen]
    weight = np.bincount(cell, table["weight"][chosen], len(table.series) * rows)
    return ratio(weight.reshape(-1, rows).clip(min=0), triangle.stream(kind).typical)


def _shares(
    labels: Floats, field: Ints, run: Bools, reference: Bools
) -> tuple[Floats, Floats, Floats]:
    """Each segment's share of its field in the run and in the reference, and the variance of
    their difference per share * (1 - share). One card's frauds all fall in one segment, so that
    variance is measured from how the shares move between the reference's cohorts."""
    sums = labels @ run, labels @ reference
    prior = _PRIOR * (sums[0] + sums[1] > 0)
    now, usual = (_within(part + prior, field) for part in sums)
    by_field = (field == np.arange(field.max() + 1)[:, None]) @ labels[:, reference]
    expected = np.nan_to_num(usual)[:, None] * by_field[field]
    spread = np.square(labels[:, reference] - expected).sum()
    dispersion = np.fmax(ratio(spread, np.nansum(expected.sum(axis=1) * (1 - usual))), 1)
    first, second = (ratio(dispersion, np.bincount(field, part)[field]) for part in sums)
    return now, usual, first + second


def _within(values: Floats, field: Ints) -> Floats:
    return ratio(values, np.bincount(field, np.nan_to_num(values))[field])
