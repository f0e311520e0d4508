"""Fourier transforms and complex numbers. A frequency stands in its steps' place, so the axis keeps its identity."""

from typing import Any

from rnnguard.algebra.axes import fresh, resized
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.ops.aligning import broadcast
from rnnguard.algebra.ops.creation import as_size
from rnnguard.algebra.ops.registry import Context, operation, position
from rnnguard.algebra.values import Unfollowable, Value, derive

TRANSFORMS = "fft ifft rfft irfft"


@operation(" ".join(f"fft_{name}" for name in TRANSFORMS.split()))
def transform(context: Context, input: Value, n: Any = None, dim: int = -1, *_: Any, **__: Any) -> Value:
    at = position(dim, input.rank)
    size = input.shape[at] if n is None else as_size(n)
    if context.name == "fft_rfft":
        size = size // 2 + 1 if isinstance(size, int) else None
    elif context.name == "fft_irfft" and n is None:
        size = 2 * (size - 1) if isinstance(size, int) else None
    dims = (*input.dims[:at], resized(input.dims[at], size), *input.dims[at + 1 :])
    return derive(dims, input, change=Change.UNKNOWN)


@operation("view_as_real")
def as_real(context: Context, input: Value) -> Value:
    return derive((*input.dims, fresh(2)), input, change=Change.UNKNOWN)


@operation("view_as_complex")
def as_complex(context: Context, input: Value) -> Value:
    if not input.rank:
        raise Unfollowable
    return derive(input.dims[:-1], input, change=Change.UNKNOWN)


@operation("complex polar")
def from_parts(context: Context, first: Value, second: Value) -> Value:
    return derive(broadcast([first.dims, second.dims]), first, second, change=Change.UNKNOWN)
