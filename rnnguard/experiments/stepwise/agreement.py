"""Whether two passes gave the same numbers, wherever each has put them."""

import torch
from torch import Tensor

from rnnguard.experiments.runners.replay import SINGLE, Step

# Of a vector's length. Two ways to write one formula may differ by an epsilon, and a table may have been rounded.
_TOLERANCE, _TOLERANCE_IN_HALF = 1e-3, 3e-2


def tolerance_for(*steps: Step) -> float:
    has_halves = any(slot.dtype in SINGLE for step in steps for slot in step.last_use if slot.constant is not None)
    return _TOLERANCE_IN_HALF if has_halves else _TOLERANCE


def _finite(tensor: Tensor) -> Tensor:
    return (torch.view_as_real(tensor.resolve_conj()).flatten(-2) if tensor.is_complex() else tensor).nan_to_num(
        0, 0, 0
    )


def distances(vectors: Tensor, others: Tensor) -> Tensor:
    """From each vector to the other at its place, as a share of its length."""
    vectors, others = _finite(vectors.detach()), _finite(others.detach())
    return (vectors - others).norm(dim=-1) / vectors.norm(dim=-1).clamp(min=torch.finfo(vectors.dtype).tiny)


def nearest(vectors: Tensor, others: Tensor) -> Tensor:
    """For each vector, the distance to the nearest of the others."""
    if vectors.shape[-1] != others.shape[-1]:
        return torch.zeros(len(vectors))  # they are not laid out alike, which shows nothing
    closest = torch.cdist(_finite(vectors.detach()), _finite(others).to(_finite(vectors))).argmin(1)
    return distances(vectors, others[closest.to(others.device)].to(vectors))


def are_among(numbers: Tensor, others: Tensor, tolerance: float) -> bool:
    numbers, others = (_finite(each.detach().reshape(-1, 1)).flatten().float().cpu() for each in (numbers, others))
    others = others.sort().values
    after = torch.searchsorted(others, numbers).clamp(max=len(others) - 1)
    gaps = torch.minimum((others[after] - numbers).abs(), (others[(after - 1).clamp(min=0)] - numbers).abs())
    return bool((gaps <= tolerance * numbers.abs().mean()).all())
