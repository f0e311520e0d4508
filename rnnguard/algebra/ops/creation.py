"""New tensors. The way that their sizes are written is evidence."""

from typing import Any

from rnnguard.algebra.axes import Axis, fresh, unsliced
from rnnguard.algebra.evidence.claims import Kind
from rnnguard.algebra.evidence.given import name_axes
from rnnguard.algebra.ops.registry import Context, operation, unpacked
from rnnguard.algebra.origins import Created
from rnnguard.algebra.sizes import Formula, Size, equal, subtract
from rnnguard.algebra.values import Unfollowable, Value


def as_size(argument: object) -> Size:
    return argument if isinstance(argument, int | Formula) else None


def sizes_of(args: tuple[Any, ...], *keywords: Any) -> list[Size]:
    given = unpacked(args, *keywords)
    if len(args) == 1 and given == list(args) and as_size(args[0]) is None:
        raise Unfollowable  # a dtype, or a whole shape that we know nothing of
    return [as_size(size) for size in given]


def named(context: Context, value: Value, kind: Kind = Kind.NAMED_IN_RESHAPE) -> Value:
    if len(context.hints) == value.rank:
        # The length of a tensor is that of its first axis, whatever the tensor is called.
        names = {at: "" if hint.axis and "(" in hint.name else hint.name for at, hint in enumerate(context.hints)}
        name_axes(value, names, context.site, kind)
    return value


def created(context: Context, sizes: list[Size]) -> Value:
    dims = [fresh(size) for size in sizes]
    if len(context.hints) == len(sizes):
        for at, hint in enumerate(context.hints):
            if hint.axis and equal(hint.axis.size, sizes[at]):
                dims[at] = (Axis(hint.axis.track, sizes[at]),)
    is_copied = any(hint.axis for hint in context.hints)
    kind = Kind.NAMED_WHEN_READ if is_copied else Kind.NAMED_WHEN_MADE
    return named(context, Value(dims, origin=Created.FILLED), kind)


@operation("zeros ones empty rand randn", takes_sizes=True)
def filled(context: Context, *sizes: Any, size: Any = None, **_: Any) -> Value:
    return created(context, sizes_of(sizes, size))


@operation("full", takes_sizes=True)
def full(context: Context, size: Any, *_: Any, **__: Any) -> Value:
    return created(context, sizes_of((size,)))


@operation("new_zeros new_ones new_empty new", takes_sizes=True)
def new_filled(context: Context, input: Any, *sizes: Any, size: Any = None, **_: Any) -> Value:
    if context.name == "new" and not all(isinstance(each, int | Formula) for each in sizes):
        raise Unfollowable  # data, not sizes
    return created(context, sizes_of(sizes, size))


@operation("new_full", takes_sizes=True)
def new_full(context: Context, input: Any, size: Any, *_: Any, **__: Any) -> Value:
    return created(context, sizes_of((size,)))


@operation("randint", takes_sizes=True)
def randint(context: Context, *args: Any, size: Any = None, **_: Any) -> Value:
    value = created(context, sizes_of(args[-1:] if size is None else (size,)))
    value.origin, value.dtype = Created.RANDINT, "int64"
    return value


@operation("randperm")
def randperm(context: Context, n: Any, **_: Any) -> Value:
    return Value([fresh(as_size(n))], origin=Created.RANDPERM, dtype="int64")


@operation("arange")
def arange(context: Context, *bounds: Any, **options: Any) -> Value:
    is_plain = len(bounds) in (1, 2) and not options.keys() & {"end", "step"}
    start, end = (0, *bounds)[-2:] if is_plain else (None, None)
    dim = fresh(subtract(as_size(end), as_size(start)))
    dim[0].track.counts = True
    return Value([dim], origin=Created.ARANGE)


@operation("linspace")
def linspace(context: Context, start: Any, end: Any, steps: Any, **_: Any) -> Value:
    return Value([fresh(as_size(steps))], origin=Created.ARANGE)


@operation("zeros_like ones_like empty_like full_like rand_like randn_like randint_like")
def like(context: Context, input: Value, *_: Any, **__: Any) -> Value:
    return Value(map(unsliced, input.dims))
