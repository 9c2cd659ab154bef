"""The axis that scores are binned on: an exact, order-keeping map from floats to integers.

A float's bits grow like its logarithm. Mirroring them between 0.5 and 1 makes them grow like the
log-odds of a probability, while a raw score of any magnitude keeps its relative precision.
Dropping low bits of a code makes a bin, and dropping one more halves the resolution.
"""

import numpy as np

from monitor.arrays import Floats, Ints

_OCTAVE = 1 << 52
_HALF = int(np.float64(0.5).view(np.int64))
_ONE = _HALF + 53 * _OCTAVE
_STRETCH = 52 * _OCTAVE
_NEAREST_TO_ONE = 2.0**-54
_LARGEST = 1e290


def code_of(score: Floats) -> Ints:
    """
    >>> scores = np.array([-3, 0, 1e-300, 0.5, 0.999, 1, 800])
    >>> codes = code_of(scores)
    >>> bool(all(np.diff(codes) > 0) and all(score_of(codes) == scores))
    True
    """
    size = np.abs(score).clip(0, _LARGEST)
    code = size.view(np.int64)
    high = np.flatnonzero(size > 0.5)
    mirrored = 2 * _HALF - np.maximum(1 - size[high], _NEAREST_TO_ONE).view(np.int64)
    code[high] = np.where(size[high] > 1, code[high] + _STRETCH, mirrored)
    return np.negative(code, out=code, where=score < 0)


def score_of(code: Ints) -> Floats:
    size = np.abs(code)
    mirrored = 1 - (2 * _HALF - np.clip(size, _HALF, _ONE)).view(np.float64)
    plain = np.where(size >= _ONE, size - _STRETCH, size).view(np.float64)
    return np.copysign(np.where((size > _HALF) & (size < _ONE), mirrored, plain), code)
