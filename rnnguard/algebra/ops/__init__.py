"""One function for each kind of tensor operation. An operation that is not here yields unknown axes."""

from rnnguard.algebra.ops import (
    attention,
    creation,
    indexing,
    joining,
    losses,
    networks,
    pointwise,
    reductions,
    sequences,
    spectra,
    views,
)
from rnnguard.algebra.ops.registry import OPERATIONS, TAKES_SIZES, Context, apply, canonical

__all__ = [
    "OPERATIONS",
    "TAKES_SIZES",
    "Context",
    "apply",
    "attention",
    "canonical",
    "creation",
    "indexing",
    "joining",
    "losses",
    "networks",
    "pointwise",
    "reductions",
    "sequences",
    "spectra",
    "views",
]
