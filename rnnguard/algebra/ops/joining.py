"""Stacking and concatenating."""

from collections.abc import Iterable

from rnnguard.algebra.axes import Axis, Dim, claimed, fresh, peers_of, resized, size_of
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.marks import BatchHit, Pass, Pick
from rnnguard.algebra.ops.aligning import best, misaligned
from rnnguard.algebra.ops.registry import Context, only_tensors, operation, position
from rnnguard.algebra.origins import Created, origin_of
from rnnguard.algebra.sizes import Size, equal, is_many, is_random, total
from rnnguard.algebra.values import Unfollowable, Value, derive


def _parts(tensors: tuple | list) -> list[Value]:
    # torch skips `torch.empty(0)`.
    parts = [part for part in only_tensors(tensors) if part.shape != (0,)] or list(tensors)
    if len({part.rank for part in parts}) != 1:
        raise Unfollowable
    return parts


def joined(dims: Iterable[Dim] | None, parts: list[Value]) -> Value:
    result = derive(dims, parts, change=Change.JOIN)
    # Taking the samples one by one is fine when they are put together again.
    result.marks = {
        key: mark
        for key, mark in result.marks.items()
        if not (isinstance(mark, BatchHit) and mark.action == "index" and mark.index != -1)
    }
    return result


def entries_axis(parts: list[Value], count: Size) -> Dim:
    """The axis along which `parts` are laid side by side: the one that a loop took them from, or the loop's steps."""
    if len(parts) > 1:
        first, last = parts[0].marks, parts[-1].marks
        # A time step's own pick is the latest, and comes before the loop over time is inferred.
        for mark in sorted(last.values(), key=lambda mark: -mark.serial):
            twin = first.get(mark.key)
            if not isinstance(mark, Pick) or not isinstance(twin, Pick) or mark.axis.role is Role.FEATURE:
                continue
            if mark.axis.track is twin.axis.track and mark.index != twin.index:
                stepped = any(each.carried and each.input.has(Pick) for each in parts[-1].all(Pass))
                return (Axis(mark.axis.track, count, mark.axis.used_as or (Role.TIME if stepped else None)),)
        for step in parts[-1].all(Pass):
            if step.carried and first.get(step.key) is not step and not any(is_many(axis.size) for axis in step.time):
                return fresh(count, Role.TIME)
    return fresh(count)


def _random_windows(context: Context, parts: list[Value]) -> Claim | None:
    windows = [window for part in parts if part.dims and (window := part.dims[0][0].window)]
    starts = [window.start for window in windows]
    numbers = [start for start in starts if isinstance(start, int)]
    if len(numbers) == len(parts):
        are_random = len({window.base for window in windows}) == 1 and origin_of(numbers) is Created.RANDINT
    else:
        are_random = len(starts) == len(parts) and all(map(is_random, starts)) and len(set(starts)) > 1
    if not are_random:
        return None
    kind = Kind.RANDOM_WINDOWS if numbers else Kind.DRAWN_WINDOWS
    return Claim(Role.BATCH, kind, context.site, peers_of(parts[0].dims))


@operation("stack")
def stack(context: Context, tensors: tuple | list, dim: int = 0) -> Value:
    parts = _parts(tensors)
    at = position(dim, parts[0].rank + 1)
    dims = [best(each) for each in zip(*(part.dims for part in parts), strict=True)]
    claim = _random_windows(context, parts)
    new = claimed(len(parts), claim) if claim else entries_axis(parts, len(parts))
    return joined([*dims[:at], new, *dims[at:]], parts)


@operation("cat concat concatenate")
def cat(context: Context, tensors: tuple | list, dim: int = 0) -> Value:
    parts = _parts(tensors)
    at = position(dim, parts[0].rank)
    dims = [best(each) for each in zip(*(part.dims for part in parts), strict=True)]
    dims[at] = _end_to_end(parts, [part.dims[at] for part in parts])
    if len(content := [part for part in parts if part.origin is not Created.FILLED]) == 1 < len(parts):
        dims[at][0].track.padding = content[0].shape[at], size_of(dims[at])
    pairs = [pair for other, pair in enumerate(zip(parts[0].dims, parts[-1].dims, strict=True)) if other != at]
    result = joined(dims, parts)
    if dims[at][0].used_as is Role.FEATURE and len({tuple(part.all(Pick)) for part in parts} - {()}) == 1:
        result = result.marked(*(pick for part in parts for pick in part.all(Pick)))  # one step, with more features
    return result.marked(*misaligned(context, parts[0], parts[-1], pairs))


def _end_to_end(parts: list[Value], dims: list[Dim]) -> Dim:
    sizes = [size_of(dim) for dim in dims]
    size, main = total(sizes), best(dims)
    roles = {axis.role for dim in dims for axis in dim}
    is_stream = parts[0].rank == 1 and roles == {None}  # lines of a text, which only happen to be equally long
    if len(dims) == 1:
        return main
    if Role.FEATURE in roles:
        return fresh(size, Role.FEATURE)
    if all(each == 1 for each in sizes):
        return entries_axis(parts, size)
    if all(len(dim) == 1 and dim[0].track is main[0].track for dim in dims) and dims[0][0].window != dims[-1][0].window:
        return resized(main, size)  # slices of one axis, put together again
    if all(equal(each, sizes[0]) for each in sizes) and not is_stream:
        entries = entries_axis(parts, len(parts))
        if main[0].role is not Role.TIME or entries[0].role is Role.BATCH:
            return entries + main
    if len(main) == 1 and (main[0].role is Role.TIME or (roles == {None} and sum(map(is_many, sizes)) == 1)):
        return resized(main, size)  # a sequence with a start token, or with more steps
    return fresh(size)


@operation("hstack vstack")
def stack_by_rank(context: Context, tensors: tuple | list) -> Value:
    flat = _parts(tensors)[0].rank == 1
    if context.name == "vstack":
        return stack(context, tensors) if flat else cat(context, tensors)
    return cat(context, tensors, 0 if flat else 1)
