import numpy as np
import pytest
from pytest import approx
from scipy.stats import poisson

from monitor.labels.runs import change_points, cumulative, evidence_of_less


def test_evidence_is_poissons_likelihood_ratio_and_none_for_a_higher_rate():
    counts, exposure = np.array([20, 90]), np.array([4.0, 6.0])
    ratio = (poisson.logpmf(counts, counts) - poisson.logpmf(counts, 11 * exposure)).sum()
    parts, whole = np.array([counts, exposure]), np.array([110, 10.0])
    assert evidence_of_less(parts, whole) == approx([ratio, 0])


@pytest.mark.parametrize("seed", range(5))
def test_changes_of_rate_are_found_where_they_are_and_changes_of_volume_are_none(seed):
    rng = np.random.default_rng(seed)
    exposure = rng.uniform(5, 40, 400) * np.repeat([1, 3], 200)
    rates = np.repeat([1, 0.05, 1, 0.5], [101, 10, 190, 99])
    assert change_points(cumulative(rng.poisson(rates * exposure), exposure), 8) == approx(
        [101, 111, 301], abs=2
    )
    assert change_points(cumulative(rng.poisson(exposure), exposure), 8) == []
