"""Repairs of a `view` or `reshape` that should have moved axes. The result keeps its shape."""

import ast
from collections.abc import Sequence
from itertools import accumulate, pairwise, permutations

from rnnguard.algebra.axes import Cut, factors, size_of
from rnnguard.algebra.evidence.names import name_of, size_arguments, size_read
from rnnguard.algebra.sizes import Size, all_equal, equal, is_many, multiply
from rnnguard.rules.edits import Edits, Source, Unclear, repair_of_model, require

Order = tuple[int, ...]  # for each new axis, its old place

_MOST_AXES = 5  # every order is tried


@repair_of_model
def move_axes(cut: Cut) -> Edits:
    source = Source(cut.site)
    call, method = source.call, source.call.func
    if not isinstance(method, ast.Attribute) or method.attr not in ("view", "reshape"):
        raise Unclear
    written = size_arguments(call)
    require(len(written) == len(cut.after) and not call.keywords and not cut.computed)
    require(len(call.args) == len(written) or len(call.args) == 1)  # not `torch.reshape(x, shape)`
    if any(len(dim) > 1 for dim in cut.before):
        return _unfolded_in_order(source, cut, written)
    before = tuple(map(size_of, cut.before))
    order = _as_written(method.value, written, len(before)) or _only_order(before, cut.after)
    if not _is_tensor(cut, method, written):
        # Only `swapaxes` serves a NumPy array too. A later `view` would fail on what it gives a tensor.
        require(len(_moved(order)) == 2 and not source.calls_method("view"))
        return source.rename_method(method, f"swapaxes({_listed(_moved(order))}).reshape")
    if all_equal(tuple(before[at] for at in order), cut.after) and call.end_lineno == method.end_lineno:
        return source.replace_method_call(call, method, _moving_as_last(source, order))
    return source.rename_method(method, f"{_moving(order)}.contiguous().{method.attr}")


def _is_tensor(cut: Cut, method: ast.Attribute, written: list[ast.expr]) -> bool:
    calls_size = any(isinstance(each, ast.Call) and name_of(each.func) == "size" for each in written)
    return method.attr == "view" or calls_size or any(axis.used_as for axis in factors(cut.before))


def _as_written(tensor: ast.expr, written: list[ast.expr], rank: int) -> Order | None:
    """`x.view(x.size(1), x.size(0), -1)` names the order itself, even where sizes are equal."""
    reads = [size_read(each) for each in written]
    places = [read[1] % rank if read and ast.dump(read[0]) == ast.dump(tensor) else None for read in reads]
    left = set(range(rank)).difference(places)
    if len(written) != rank or len(left) > 1 or len(left) != places.count(None):
        return None
    order = tuple(left.pop() if at is None else at for at in places)
    return order if _moved(order) else None


def _only_order(before: tuple[Size, ...], after: tuple[Size, ...]) -> Order:
    """The one order after which the reshape does no more than join or split neighbours."""
    require(len(before) <= _MOST_AXES and None not in (*before, *after))
    many = [at for at, size in enumerate(before) if is_many(size)]
    wanted = [size for size in after if is_many(size)]
    fitting = [order for order in permutations(many) if _fits(order, before, wanted)]
    require(len(fitting) == 1 and list(fitting[0]) != many)
    moved = iter(fitting[0])
    return tuple(next(moved) if at in many else at for at in range(len(before)))


def _fits(order: Sequence[int], before: tuple[Size, ...], wanted: Sequence[Size]) -> bool:
    if not order or not wanted:
        return not order and not wanted
    for taken, size in enumerate(accumulate((before[at] for at in order), multiply), 1):
        if equal(size, wanted[0]):  # joined, and those that are joined keep their order
            return all(a < b for a, b in pairwise(order[:taken])) and _fits(order[taken:], before, wanted[1:])
    for made, size in enumerate(accumulate(wanted, multiply), 1):
        if equal(size, before[order[0]]):  # split
            return _fits(order[1:], before, wanted[made:])
    return False


def _unfolded_in_order(source: Source, cut: Cut, written: list[ast.expr]) -> Edits:
    """(time*batch, n) as (batch, time, n): take it apart as it was put together, and then move the axes."""
    entries = tuple(axis.size for axis in factors(cut.before))
    require(len(entries) == len(cut.after) and any(axis.used_as for axis in factors(cut.before)))
    order = _only_order(entries, cut.after)
    require(all_equal(tuple(entries[at] for at in order), cut.after))
    unfolded = source.reorder(written, [order.index(at) for at in range(len(order))])
    return *unfolded, *source.append(source.call, f".{_moving_as_last(source, order)}")


def _moved(order: Order) -> list[int]:
    return [at for at, old in enumerate(order) if at != old]


def _moving(order: Order) -> str:
    return f"transpose({_listed(_moved(order))})" if len(_moved(order)) == 2 else f"permute({_listed(order)})"


def _moving_as_last(source: Source, order: Order) -> str:
    """Later code may `view` the result, as it could the reshape's."""
    return _moving(order) + ("" if source.is_followed_by("contiguous") else ".contiguous()")


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))
