"""One option for each segment, at the least cost within a shared capacity: a knapsack problem."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Bools, Floats, Ints

_TIE = 1e-12
"""Sums that are closer than this share differ only by rounding."""
_MOST_PAIRS = 4_000_000
"""Of partial choices and options, at once. Past it, the least promising are dropped."""


def cheapest(sizes: Sequence[Floats], costs: Sequence[Floats], capacity: float) -> list[int]:
    """Each segment's sizes rise from 0. Of equally cheap choices, the smallest is taken.

    >>> sizes, costs = np.array([[0, 3, 4], [0, 2, 4.0]]), np.array([[9, 4, 3], [9, 6, 2.0]])
    >>> cheapest(sizes, costs, capacity=5)
    [1, 1]
    """
    capacity *= 1 + _TIE
    tie = _TIE * sum(np.abs(cost).max() for cost in costs)
    price, slack = _price_of_capacity(sizes, costs, capacity)
    total_size, total_cost, regret, steps = np.zeros(1), np.zeros(1), np.zeros(1), []
    for size, cost in zip(sizes, costs, strict=True):
        # At that price, no best choice falls further behind each segment's own best than this.
        behind = cost + price * size - (cost + price * size).min()
        options = _front(size, cost, tie, (behind <= slack + tie) & (size <= capacity))
        earlier = np.argsort(regret)[: max(_MOST_PAIRS // len(options), 1)]
        earlier, option = (own.ravel() for own in np.meshgrid(earlier, options))
        total_size, total_cost = (
            total_size[earlier] + size[option],
            total_cost[earlier] + cost[option],
        )
        regret = regret[earlier] + behind[option]
        kept = _front(
            total_size, total_cost, tie, (regret <= slack + tie) & (total_size <= capacity)
        )
        total_size, total_cost, regret = total_size[kept], total_cost[kept], regret[kept]
        steps.append((earlier[kept], option[kept]))
    chosen, last = [], -1
    for earlier, option in reversed(steps):
        chosen.append(int(option[last]))
        last = earlier[last]
    return chosen[::-1]


def _front(size: Floats, cost: Floats, tie: float, allowed: Bools) -> Ints:
    """Those that are cheaper than all smaller ones, by rising size."""
    order = np.flatnonzero(allowed)
    order = order[np.lexsort([cost[order], size[order]])]
    least_before = np.minimum.accumulate(np.r_[np.inf, cost[order][:-1]])
    front: Ints = order[cost[order] < least_before - tie]
    return front


def _price_of_capacity(
    sizes: Sequence[Floats], costs: Sequence[Floats], capacity: float
) -> tuple[float, float]:
    """The least at which the segments, each choosing for itself, fit; and the worth of the rest."""

    def used(price: float) -> float:
        return float(sum(s[np.argmin(c + price * s)] for s, c in zip(sizes, costs, strict=True)))

    low, high = 0.0, 1.0
    while used(high) > capacity:
        low, high = high, 4 * high
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if used(middle) > capacity else (low, middle)
    return high, high * (capacity - used(high))
