"""Where each axis goes when the same entries, in the same order, are given new sizes."""

from rnnguard.algebra.axes import Axis, Cut, Dim, Layout, Piece, Track, factors, fresh, size_of
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import Hint
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Formula, Size, differ, divide, equal, is_many, product


def reshape(dims: Layout, sizes: list[Size], hints: list[Hint], site: Site) -> Layout:
    """`sizes` may hold one -1. `hints` has one entry for each size, or none."""
    hints = hints if len(hints) == len(sizes) else [Hint()] * len(sizes)
    sizes = _complete(dims, sizes, hints)
    if 0 in sizes:
        return tuple(map(fresh, sizes))
    # Which axis of size 1 became which cannot be told, and it mixes nothing.
    old = [dim for dim in dims if size_of(dim) != 1]
    wanted = [(size, hint) for size, hint in zip(sizes, hints, strict=True) if size != 1]
    cutter = _Cutter(site, dims, tuple(sizes))
    new = iter(cutter.misread(cutter.regroup(old, wanted), [hint for _, hint in wanted]))
    return tuple(fresh(1) if size == 1 else next(new) for size in sizes)


def _complete(dims: Layout, sizes: list[Size], hints: list[Hint]) -> list[Size]:
    sizes = list(sizes)
    for position, (size, hint) in enumerate(zip(sizes, hints, strict=True)):
        # Without numbers, `self.batch_size` is taken to be the size of the batch axis.
        namesakes = [axis for axis in factors(dims) if hint.role and axis.role is hint.role]
        if len(namesakes) == 1 and hint.role in (Role.BATCH, Role.TIME) and size != -1:
            known = any(equal(size, axis.size) for axis in factors(dims))
            if not known and not differ(size, namesakes[0].size):
                sizes[position] = namesakes[0].size
    if -1 in sizes:
        rest = list(map(size_of, dims))
        divisors = []
        for size in (size for size in sizes if size != -1):
            if size is not None and size in rest:
                rest.remove(size)
            else:
                divisors.append(size)
        sizes[sizes.index(-1)] = divide(product(rest), product(divisors))
    return sizes


class _Cutter:
    def __init__(self, site: Site, before: Layout, after: tuple[Size, ...]) -> None:
        self.site, self.before, self.after = site, before, after

    def regroup(self, old: list[Dim], wanted: list[tuple[Size, Hint]]) -> list[Dim]:
        if not old or not wanted:
            return [fresh(size) for size, _ in wanted]
        if equal(size_of(old[0]), wanted[0][0]):
            return [old[0], *self.regroup(old[1:], wanted[1:])]
        if equal(size_of(old[-1]), wanted[-1][0]):
            return [*self.regroup(old[:-1], wanted[:-1]), old[-1]]
        axes = _rejoined(factors(old))
        if len(wanted) == 1:
            return [tuple(axes) if axes and not differ(size_of(tuple(axes)), wanted[0][0]) else fresh(wanted[0][0])]
        for taken in range(1, len(axes) + 1):
            for made in range(1, len(wanted) + 1):
                if equal(size_of(tuple(axes[:taken])), product(size for size, _ in wanted[:made])):
                    first = [tuple(axes[:taken])] if made == 1 else self.cut(axes[:taken], wanted[:made])
                    return [*first, *self.regroup([(axis,) for axis in axes[taken:]], wanted[made:])]
        # The two hold as many entries, though the symbols do not show it.
        if len(axes) == 1 or _must_have_moved(axes, [size for size, _ in wanted]):
            return self.cut(axes, wanted)
        return [fresh(size) for size, _ in wanted]

    def cut(self, axes: list[Axis], wanted: list[tuple[Size, Hint]]) -> list[Dim]:
        computed = any(hint.computed for _, hint in wanted)
        cut = Cut(tuple(axes), tuple(size for size, _ in wanted), self.site, self.before, self.after, computed)
        pieces: list[Dim] = []
        for position, (size, hint) in enumerate(wanted):
            alike = [axis for axis in axes if equal(axis.size, size)]
            meant = (_meant_by(hint, alike), *(axis for axis in alike if axis.role is Role.BATCH), *alike)
            pieces.append((Axis(Track(), size, piece=Piece(cut, position, next(filter(None, meant), None))),))
        return pieces

    def misread(self, new: list[Dim], hints: list[Hint]) -> list[Dim]:
        """With equal sizes, only the way that the sizes are written shows that two axes were meant to change places."""
        for position, (dim, hint) in enumerate(zip(new, hints, strict=True)):
            if len(dim) != 1 or dim[0].piece or _meant_by(hint, [dim[0]]):
                continue
            for other, others in enumerate(new):
                alike = [axis for axis in others if equal(axis.size, dim[0].size) and is_many(axis.size)]
                if other != position and dim[0].role and _meant_by(hint, alike):
                    span = slice(min(position, other), max(position, other) + 1)
                    wanted = list(zip(map(size_of, new[span]), hints[span], strict=True))
                    return [*new[: span.start], *self.cut(factors(new[span]), wanted), *new[span.stop :]]
        return new


def _must_have_moved(axes: list[Axis], sizes: list[Size]) -> bool:
    """One size is in both, and has another amount before it."""
    pairs = ((old, new) for old, axis in enumerate(axes) for new, size in enumerate(sizes) if equal(axis.size, size))
    for old, new in (pair for pair in pairs if isinstance(axes[pair[0]].size, Formula)):
        if axes[old].role is Role.BATCH and axes[0].used_as is not Role.LAYERS:
            continue  # a size may have been taken for the batch's by its name alone
        before = product(axis.size for axis in axes[:old]), product(sizes[:new])
        if not equal(*before) and (divide(*before) or divide(*before[::-1])):
            return True
    return False


def _meant_by(hint: Hint, axes: list[Axis]) -> Axis | None:
    if hint.axis:
        return next((axis for axis in axes if axis.track is hint.axis.track), None)
    return next((axis for axis in axes if hint.role in (Role.BATCH, Role.TIME) and _may_be(axis, hint.role)), None)


def _may_be(axis: Axis, role: Role) -> bool:
    return axis.used_as is role or axis.evidence(role) is not None


def _rejoined(axes: list[Axis]) -> list[Axis]:
    """Put back together whatever an earlier reshape cut, if all its pieces are still there and in order."""
    for start, axis in enumerate(axes):
        if axis.piece and axis.piece.position == 0:
            cut = axis.piece.cut
            run = axes[start : start + len(cut.sizes)]
            found = [(part.piece.cut, part.piece.position, part.size) for part in run if part.piece]
            if found == [(cut, position, size) for position, size in enumerate(cut.sizes)]:
                return _rejoined([*axes[:start], *cut.original, *axes[start + len(run) :]])
    return axes
