"""The only reading of tensor values: a few small looks at each site, since a read makes a GPU wait."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from rnnguard.algebra.axes import Axis, factors, fresh
from rnnguard.algebra.events import LossCall
from rnnguard.algebra.evidence.grids import Grid
from rnnguard.algebra.mark_base import Mark
from rnnguard.algebra.marks import Pass, Ranking, Sampled, Tokens
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import AcceleratorError, is_transformed

MAX_READS = 3
MAX_READS_IN_LOOP = 32
CORNER, COLUMNS = 16, 8
MIN_LENGTHS, MIN_PADDING = 3, 8


def _may_read(tensor: Tensor, site: Site, most: int = MAX_READS) -> bool:
    if session.reads[site] >= most or not session.policy.is_tracing:
        return False
    if type(tensor) is not Tensor or not (tensor.is_cpu or tensor.is_cuda or tensor.is_mps):
        return False
    if is_transformed(tensor) or tensor.is_complex() or tensor.is_quantized or not tensor.numel():
        return False
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        return False
    session.reads[site] += 1
    return True


def _leaving_errors_to_the_program(tensor: Tensor) -> suppress:
    """An assert in an earlier kernel surfaces at the next read. CUDA reports it again to the program; MPS does not."""
    return suppress(torch.OutOfMemoryError, *([] if tensor.is_mps else [AcceleratorError]))


def of_input(tensor: Tensor, value: Value, site: Site) -> list[Mark]:
    """For token ids, or for data whose last axis holds features."""
    are_ids = not tensor.is_floating_point()
    axes = factors(value.dims if are_ids else value.dims[:-1])
    if not axes or not _may_read(tensor, site):
        return []
    with _leaving_errors_to_the_program(tensor):
        grids, are_one_hot = _grids(tensor, value, min(len(axes), 2))
        ragged = _ragged_axis(tensor.reshape(_sizes(axes))) if are_ids and len(axes) == 2 else None
        return [
            Sampled(site, _pair(axes), grids[:1] if are_ids else grids, ragged),
            *([Tokens(site)] if are_one_hot else []),
        ]
    return []


def read_target(loss: LossCall, target: Tensor) -> None:
    """Sample it along as many axes as the model's input, to compare the two."""
    counts = [len(factors([each.axes])) for source in loss.input.all(Pass) for each in source.input.all(Sampled)]
    axes = factors(loss.target.layout or ())
    if counts and len(axes) >= (count := max(counts)) and _may_read(target, loss.site):
        with _leaving_errors_to_the_program(target):
            loss.target_sample = Sampled(loss.site, _pair(axes[:count]), _grids(target, loss.target, count)[0])


def _sizes(axes: list[Axis]) -> list[Any]:
    return [axis.size for axis in axes]


def _pair(axes: list[Axis]) -> tuple[Axis, Axis]:
    return (axes[0], axes[1]) if len(axes) > 1 else (fresh(1)[0], axes[0])


def _grids(tensor: Tensor, value: Value, count: int) -> tuple[list[Grid], bool]:
    """The first values along the first one or two axes, and whether they stand for one-hot rows."""
    corner = tensor.detach().reshape(_sizes(factors(value.dims)))
    corner = corner[:CORNER, :CORNER] if count == 2 else corner[None, : CORNER**2]
    rows = corner.reshape(*corner.shape[:2], -1)
    are_one_hot = rows.size(-1) > 2 and bool(((rows == 1).sum(-1).eq(1) & (rows != 0).sum(-1).eq(1)).all())
    columns = (rows == 1).byte().argmax(-1, keepdim=True) if are_one_hot else rows[..., :COLUMNS]
    return columns.permute(2, 0, 1).tolist(), are_one_hot


def _ragged_axis(ids: Tensor) -> int | None:
    """The one axis along which each line is tokens and then padding, or the reverse, with several lengths."""
    fitting = set()
    for corner in (ids[0, 0], ids[0, -1], ids[-1, 0], ids[-1, -1], ids.new_zeros(())):
        is_token = (ids != corner).to(torch.int8)
        for at in (0, 1):
            changes, lengths = is_token.diff(dim=at), is_token.sum(at)
            is_one_sided = ((changes <= 0).all() | (changes >= 0).all()) & (lengths > 0).all()
            padding = ids.size(at) - lengths
            is_no_chance = padding.sum() >= MIN_PADDING and 3 * padding.count_nonzero() >= len(padding)
            if is_one_sided and is_no_chance and len(lengths.unique()) >= MIN_LENGTHS:
                fitting.add(at)
    return fitting.pop() if len(fitting) == 1 else None  # rows that are sorted by length look ragged both ways


def may_be_distributions_along_axis_1(target: Tensor, site: Site) -> bool:
    """False only for a target that adds up to one along its last axis, and not along axis 1."""
    if not target.is_floating_point() or not _may_read(target, site):
        return True

    def adds_up(dim: int) -> bool:
        totals = target.detach()[:CORNER].float().sum(dim)
        return bool((((totals - 1).abs() < 0.02) | (totals == 0)).all())  # padding may be all zeros

    with _leaving_errors_to_the_program(target):
        return adds_up(1) or not adds_up(-1)
    return True


def read_ranking(indices: Tensor) -> None:
    """A batch that was in order already stays as it is."""
    value = session.table.known(indices)
    for sort in (each.sort for each in (value.all(Ranking) if value else ()) if each.site == each.sort.site):
        sort.moves_rows = False
        if _may_read(indices, sort.site):
            with _leaving_errors_to_the_program(indices):
                sort.moves_rows = bool((indices.diff() != 1).any())


def numbers_of(tensor: Tensor, site: Site) -> tuple[float, ...] | None:
    """Enough to tell one turn's tensor from the next one's: its first entries and its sum."""
    if _may_read(tensor, site, MAX_READS_IN_LOOP):
        with _leaving_errors_to_the_program(tensor):
            flat = tensor.detach().reshape(-1).float()
            return tuple(torch.cat([flat[: CORNER**2], flat.sum(0, keepdim=True)]).tolist())
    return None
