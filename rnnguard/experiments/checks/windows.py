"""A forecast whose first targets are the last steps of its window, or whose decoder is given its targets."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rnnguard.experiments.checks.targets import MOST_COLUMNS, Match, Targets, is_cropped
from rnnguard.experiments.feeds import Feed, Orientation

_LEAST_VALUES = 4  # among the rows' first targets: fewer could be in the window by chance
_MOST_ROWS = 64  # that are searched for runs which two windows share
_RUN, _LEAST_LEVELS = 4, 16  # so many values in a row, out of so many, do not repeat by chance


def overlap_of(targets: Targets) -> Match | None:
    """Its `shift` is the step of the feed that is the first target."""
    if targets.is_part or not targets.values.is_floating_point():
        return None
    series = [feed for feed in targets.feeds if not feed.has_ids]
    found = (
        match
        for at, feed in enumerate(series)
        for orientation in feed.orientations
        for match in _overlaps(feed, orientation, targets, series[:at])
    )
    return next(found, None)


def has_every_feature(match: Match) -> bool:
    """Detectors of anomalies are trained to restore the end of their window."""
    features = match.feed.rows(match.orientation).shape[2]
    return features > 1 and match.targets.values.numel() == int((match.numbers >= 0).sum()) * features


def _overlaps(feed: Feed, orientation: Orientation, targets: Targets, earlier: list[Feed]) -> Iterator[Match]:
    rows = feed.rows(orientation)[..., :MOST_COLUMNS]
    batch, steps = rows.shape[:2]
    for numbers in _horizons(targets.values, batch):
        wanted = targets.values.flatten()[numbers].to(rows)
        if len(wanted[:, 0].unique()) < _LEAST_VALUES:
            continue
        for first, column in (rows == wanted[:, :1, None]).all(0).nonzero().tolist()[-1:]:
            shared, window = steps - first, rows[..., column]
            if not torch.equal(window[:, first:], wanted[:, :shared]) or is_cropped(targets, at=first):
                continue
            if _goes_on(rows, wanted, first) and _is_series(window, shared) if first else _continues(earlier, wanted):
                placed = torch.full((batch, steps), -1, dtype=torch.long)
                placed[:, first:] = numbers[:, :shared]
                yield Match(feed, orientation, targets, placed, first)


def _horizons(target: Tensor, batch: int) -> Iterator[Tensor]:
    """The ways to lay the numbers of one feature's targets out as (batch, horizon)."""
    numbers = torch.arange(target.numel()).view(target.shape)
    ways = [numbers.movedim(axis, 0) for axis, size in enumerate(target.shape[:2]) if size == batch]
    for each in ways or ([numbers.reshape(batch, -1)] if target.numel() % batch == 0 else []):
        grid = each.reshape(batch, each.shape[1] if each.dim() > 1 else 1, -1)[..., 0]
        yield from (grid, grid[:, :1]) if each.dim() == 2 and grid.shape[1] > 1 else (grid,)


def _goes_on(rows: Tensor, wanted: Tensor, first: int) -> bool:
    """An autoencoder restores most of its window, perhaps from the end backwards."""
    shared = rows.shape[1] - first
    if shared == wanted.shape[1]:
        return shared <= first
    return not (rows == wanted[:, shared, None, None]).all(0).any()


def _is_series(window: Tensor, shared: int) -> bool:
    """To recall a step of noise is a test of memory. And a series that stands still, or repeats, foretells itself."""
    before = window[:, :-shared][:, -shared:]
    if (window[:, -before.shape[1] :] != before).float().mean() < 0.5:
        return False
    centred = window.float() - window.float().mean()
    if (centred[:, 1:] * centred[:, :-1]).mean() > centred.square().mean() / 2:
        return True
    if window.shape[1] < _RUN or len(window.unique()) < _LEAST_LEVELS:
        return False
    runs = window[:_MOST_ROWS].float().cpu().unfold(1, _RUN, 1).flatten(0, 1)
    runs = runs[(runs.diff() != 0).all(1)]
    return len(runs.unique(dim=0)) < len(runs) * 0.9 if len(runs) else False


def _continues(earlier: list[Feed], wanted: Tensor) -> bool:
    """Whether each row of the targets starts near where its row of another input ends. Otherwise they are restored."""
    for rows in (feed.rows(orientation) for feed in earlier for orientation in feed.orientations):
        if len(rows) == len(wanted) and rows.shape[2] <= MOST_COLUMNS:
            rows, first = rows.to(wanted), wanted[:, :1]
            near, far = (rows[:, -1] - first).abs().mean(0), (rows[:, -1, None] - first).abs().mean((0, 1))
            if (near < far / 2).any() and not (rows == first[..., None]).all(0).any():
                return True
    return False
