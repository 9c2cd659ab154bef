import numpy as np
import pytest

from monitor.alerts.sequential import DECISIVE, shiryaev_roberts


@pytest.mark.parametrize("periods", [1, 11, 12, 13, 168])
@pytest.mark.parametrize("mean", [-100, -0.5, 0.5, 100])
def test_the_statistic_follows_its_recursion_at_any_size(periods, mean):
    rng = np.random.default_rng(periods)
    ratios = rng.normal(mean, 20, (periods, 3, 2)).clip(-DECISIVE, DECISIVE)
    chance = rng.random((periods, 3, 1)) * (rng.random((periods, 3, 1)) < 0.7)
    expected = [start := rng.normal(0, 500, (3, 2))]
    for ratio, own in zip(ratios, chance, strict=True):
        expected.append(np.logaddexp(expected[-1], np.log(own + 1e-30)) + ratio)
    assert shiryaev_roberts(start, ratios, chance) == pytest.approx(np.array(expected[1:]))
