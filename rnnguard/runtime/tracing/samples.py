"""The only reading of tensor values: a few small looks at each site, since a read makes a GPU wait."""

from contextlib import suppress

import torch
from torch import Tensor

from rnnguard.algebra.axes import factors
from rnnguard.algebra.marks import Sampled
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import is_transformed

MAX_READS = 3
CORNER = 16


def _may_read(tensor: Tensor, site: Site) -> bool:
    if session.reads[site] >= MAX_READS or session.vigil.patience <= 0:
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
    return suppress(torch.OutOfMemoryError, *([] if tensor.is_mps else [torch.AcceleratorError]))


def corner(tensor: Tensor, value: Value, site: Site) -> Sampled | None:
    """The first values along the tensor's first two axes, also where these have been flattened into one."""
    axes = factors(value.layout or ())
    if len(axes) < 2 or not _may_read(tensor, site):
        return None
    sizes: list = [axis.size for axis in axes]
    with _leaving_errors_to_the_program(tensor):
        grid = tensor.detach().reshape(sizes)[:CORNER, :CORNER]
        while grid.dim() > 2:
            grid = grid[..., 0]
        return Sampled(site, (axes[0], axes[1]), grid.tolist())
    return None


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
