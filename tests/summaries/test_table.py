from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.arrays import sort_within
from monitor.state import codec
from monitor.summaries.table import Series, Table, merge

KEY = st.sampled_from([-(2**62), -1, 0, 1, 2, 10**6, 2**62])
ROW = st.tuples(st.sampled_from("abc"), KEY, KEY, st.integers(-5, 5))


def table_of(rows):
    names = sorted({row[0] for row in rows})
    keys = {
        "series": [names.index(r[0]) for r in rows],
        "x": [r[1] for r in rows],
        "y": [r[2] for r in rows],
    }
    return Table(
        {name: np.array(column, np.int64) for name, column in keys.items()},
        {"sum": np.array([row[3] for row in rows], float)},
        {"series": tuple(map(Series, names))},
    )


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(ROW, max_size=20), max_size=4))
def test_merging_tables_sums_rows_as_a_counter_does(parts):
    expected = Counter()
    for *key, value in (row for part in parts for row in part):
        expected[*key] += value
    merged = codec.decode(codec.encode(merge(map(table_of, parts))), Table)
    assert len(merged) == len(expected)
    for row in range(len(merged)):
        key = merged.series[merged["series"][row]].model, merged["x"][row], merged["y"][row]
        assert merged["sum"][row] == expected[key]


@pytest.mark.parametrize("far", [0, 2**40, 2**63 - 100])
def test_sorting_within_groups_is_exact_where_values_differ_only_in_their_last_bits(far):
    rng = np.random.default_rng(far % 7)
    groups = rng.integers(0, 9, 3000)
    values = rng.choice([-far, 0, far], 3000) + rng.integers(-99, 99, 3000)
    order, ordered = sort_within(groups, values)
    assert order.tolist() == np.lexsort((values, groups)).tolist()
    assert ordered.tolist() == values[order].tolist()


def test_a_changed_bit_is_noticed():
    data = bytearray(codec.encode(table_of([("a", n, n, n) for n in range(50)])))
    data[len(data) // 2] ^= 1
    with pytest.raises(ValueError, match="decompress"):
        codec.decode(bytes(data), Table)


@pytest.mark.parametrize("odd", [7.0, -1.0, 0.5, 2.0**15, 65537.0, 1e300, np.nan, np.inf])
def test_long_columns_of_counts_come_back_as_they_were(odd):
    values = np.r_[np.arange(3000.0), odd]
    back = codec.decode(codec.encode(values), np.ndarray)
    np.testing.assert_array_equal(back, values, strict=True)
