"""Whether a number moved. Every experiment asks here."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

# What rounding can do to a tensor, as a share of its spread.
_ROUNDING_IF_EXACT, _ROUNDING, _ROUNDING_IN_HALF = 1e-10, 1e-5, 1e-2
_LAST_PLACES = 1e-14  # of a number in double precision
_NOISE_MARGIN = 10  # over the most that two unchanged runs differed by
_MOST_NOISE = 0.01  # of a typical entry; a leak could hide under more
_MASK_MAGNITUDE = 1e4  # as in `masked_fill(mask, -1e9)`; says nothing of the other entries' scale
_MOST_SAMPLED = 4096  # entries, to find a typical one
_NOTICEABLE = 1e-4  # of the movement from a change that is meant to count

# For each sample that was changed, or each step from which on the input was: the entries that changed with it.
Reach = Mapping[int, Tensor]


class Baseline:
    """A tensor from the unchanged input, and how far it moves by rounding, or by chance in unchanged `repeats`.

    It `is_exact` if it was computed in double precision throughout; its own dtype does not show that.
    """

    def __init__(self, first: Tensor, repeats: Sequence[Tensor | None], is_exact: bool) -> None:
        self.values = first
        self._tolerance: Tensor | None = None
        alike = [repeat for repeat in repeats if repeat is not None and repeat.shape == first.shape]
        if first.is_floating_point() or first.is_complex():
            finite = first.nan_to_num(0, 0, 0).to(torch.promote_types(first.dtype, torch.float32))
            spread = (finite - finite.flatten()[0]).abs().max()  # unlike the magnitude, it ignores an offset
            some = finite.flatten()[:: finite.numel() // _MOST_SAMPLED | 1].abs()
            ordinary = some[(some != 0) & (some < _MASK_MAGNITUDE)]
            typical = ordinary.median().clamp(max=spread) if len(ordinary) else spread
            scale = finite.abs().add_(typical).clamp_(max=spread)  # a mask blows the spread up
            rounding = _ROUNDING_IN_HALF if first.element_size() < 4 else _ROUNDING
            noise = max(((finite - repeat.nan_to_num(0, 0, 0)).abs().max() for repeat in alike), default=0)
            self._tolerance = scale.mul_(_ROUNDING_IF_EXACT if is_exact else rounding)
            if first.dtype is torch.float64:  # a constant, such as the sum of a softmax, has no spread but its rounding
                self._tolerance += finite.abs() * _LAST_PLACES
            if _NOISE_MARGIN * noise <= _MOST_NOISE * typical:
                self._tolerance += _NOISE_MARGIN * noise
        self.is_repeatable = len(alike) == len(repeats) and not any(self.changed(repeat).any() for repeat in alike)

    def movement(self, other: Tensor) -> Tensor:
        """How far each entry moved. It is 0 within rounding and noise, and for what is not a number."""
        if self._tolerance is None:
            return (self.values != other).float()
        distance = (self.values - other).abs().nan_to_num_(0, 0, 0)
        return distance.mul_(distance > self._tolerance)

    def changed(self, other: Tensor) -> Tensor:
        is_lost = (self.values.isnan() != other.isnan()) | (self.values.isinf() != other.isinf())
        return (self.movement(other) > 0) | is_lost


def noticeable(movement: Tensor, meant: Tensor) -> Tensor:
    """What moved by more than is left where an influence cancels out, as in a renormalised softmax."""
    reacting = meant.count_nonzero()
    return movement > (meant.sum() / reacting if reacting else movement.max()) * _NOTICEABLE
