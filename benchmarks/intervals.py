"""How often a day's 95% intervals hold the truth: `python -m benchmarks.intervals`."""

import numpy as np

from benchmarks.measure import heading, row
from tests.support.bursts import World, coverage

DAYS, SEEDS = 107, range(1000, 1020)
WORLDS = {
    "No bursts": World(burst=1),
    "Three frauds to a card, within half an hour": World(),
    "The same, with very heavy-tailed amounts": World(pareto=1.5),
    "The same, spread over a day": World(hours=24),
}


def main() -> None:
    heading("frauds", "recall, precision and cost, with `entity`", "without")
    for name, world in WORLDS.items():
        shares = (
            np.mean([coverage(world, DAYS, seed, fields=fields) for seed in SEEDS], axis=0)
            for fields in ({"entity": "card"}, {})
        )
        row(name, *(", ".join(f"{share:.0%}" for share in own) for own in shares))


if __name__ == "__main__":
    main()
