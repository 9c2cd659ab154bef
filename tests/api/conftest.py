import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Forty days of two models' predictions, in no order."""
    rng, size = np.random.default_rng(3), 4000
    label = rng.random(size) < 0.1
    seconds = rng.integers(40 * 86_400, size=size) * rng.choice([1, 0.01, 0.0001], size)
    return pd.DataFrame(
        {
            "timestamp": pd.Timestamp("2025-03-01", tz="UTC") - pd.to_timedelta(seconds // 1, "s"),
            "model": rng.choice(["a", "b"], size),
            "score": 1 / (1 + np.exp(-rng.normal(3 * label - 2))),
            "label": label,
            "weight": rng.choice([1.0, 2.5], size),
            "amount": rng.lognormal(4, 1, size),
            "country": rng.choice(["DE", "NO", "US"], size),
        }
    )
