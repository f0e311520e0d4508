"""What a tensor's numbers are, where that is known. A tensor has at most one origin, and most operations lose it."""

from collections import Counter
from enum import Enum, auto
from itertools import pairwise


class Created(Enum):
    """Numbers that are not data."""

    ARANGE = auto()
    RANDPERM = auto()
    RANDINT = auto()
    SORT_INDICES = auto()
    FILLED = auto()  # zeros, a constant or noise


class ResultOf(Enum):
    """The last thing that was done to data."""

    SLICE = auto()
    FINAL_STATE = auto()  # of a recurrent layer
    LINEAR = auto()
    SOFTMAX = auto()
    SIGMOID = auto()


class Padding(Enum):
    """A padded batch, and its two masks. Only the linter knows these."""

    BATCH = auto()
    TRUE_AT_PADDING = auto()
    TRUE_AT_CONTENT = auto()


Origin = Created | ResultOf | Padding

RANDOM_INDICES = (Created.RANDPERM, Created.RANDINT)
MIN_IRREGULAR = 4  # fewer numbers can look irregular by design


def origin_of(indices: list[int]) -> Created | None:
    """What seems to have made indices that came from outside torch."""
    if indices == list(range(len(indices))):
        return Created.ARANGE
    if len(set(indices)) < MIN_IRREGULAR or indices in (sorted(indices), sorted(indices)[::-1]):
        return None
    strides = Counter(abs(a - b) for a, b in pairwise(indices))
    return Created.RANDINT if max(strides.values()) < 0.6 * strides.total() else None  # a ring buffer wraps round
