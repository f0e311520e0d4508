"""What a corner of a tensor's values shows about its two axes. Each test reads the rows as sequences."""

from itertools import pairwise

Grid = list[list[float]]

MIN_CHANGES = 8  # values that must change from one step to the next before a match means anything


def transposed(grid: Grid) -> Grid:
    return [list(column) for column in zip(*grid, strict=True)]


def is_shifted(inputs: Grid, targets: Grid, by: int = 1) -> bool:
    """Each row of `targets` is that of `inputs`, so many steps later."""
    changes = sum(a != b for row in inputs for a, b in pairwise(row[max(by - 1, 0) :]))
    pairs = zip(inputs, targets, strict=True)
    return changes >= MIN_CHANGES and all(row[by:] == later[: len(later) - by] for row, later in pairs)
