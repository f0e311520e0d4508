"""Adding a table of positions to a batch of sequences."""

import ast
import re

from rnnguard.algebra.attention import Numbered, PositionsAdded, RowAdded, SamplesNumbered
from rnnguard.algebra.axes import Axis, factors, sole
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import name_of, role_of_name, size_read
from rnnguard.algebra.mark_base import Mark
from rnnguard.algebra.marks import Pass, Pick, Reported
from rnnguard.algebra.ops.registry import Context
from rnnguard.algebra.sizes import equal
from rnnguard.algebra.values import Value

_POSITIONS = re.compile(r"(?:^|_)(?:w?pe|pos|position(?:s|al)?|posenc|posemb)(?:_|$)", re.IGNORECASE)


def positions_added(context: Context, data: Value, table: Value) -> list[Mark]:
    """For the sum of the two: `x + table[:n]`, with the table along one of the first two axes."""
    if data.rank != 3 or not 1 <= table.rank <= 3 or table.has(Pass):
        return []
    if (pick := _row_at_length(data, table)) and context.judge(RowAdded(context.site, data, pick)):
        return [Reported(context.site)]
    for at in range(3 - table.rank, 2):
        (axis, *more), across = data.dims[at], sole(data.dims[1 - at])
        if more or not across or axis.window:
            continue
        if _is_cut_along(table, at) and (sole(data.dims[at]) or _is_one_of_several(table.dims[at - 3][0], axis)):
            return _added(PositionsAdded(context.site, axis, across, data.dims), _name(table.dims[at - 3][0]))
        if any(each.axis.track is table.dims[at - 3][0].track for each in table.all(Numbered)):
            return [PositionsAdded(context.site, axis, across, data.dims, needs_evidence=True)]
    return []


def is_turned(data: Value, table: Value) -> bool:
    """For a sum that has failed: whether the table would fit with its first two axes exchanged."""
    if data.rank != 3 or table.rank not in (2, 3) or not equal(data.shape[2], table.shape[-1]):
        return False
    first, second = (1, *table.shape)[-3:-1]
    return (first == 1 and equal(second, data.shape[0])) or (second == 1 and equal(first, data.shape[1]))


def _added(mark: PositionsAdded, name: str) -> list[Mark]:
    claim = mark.axis.evidence(Role.BATCH)
    is_certain = claim and claim.holds_anywhere and _POSITIONS.search(name)
    return [mark, SamplesNumbered(mark.site, mark)] if is_certain else [mark]


def _is_cut_along(table: Value, at: int) -> bool:
    """Its first rows are taken, and so not the first of many minibatches. The rows may be named as a length."""
    (rows, *more), others = table.dims[at - 3], table.dims[: at - 3] + table.dims[at - 2 : -1]
    claim, parts = rows.track.claim, _slices(rows)
    is_table = not more and not factors(others) and (not claim or claim.role is Role.TIME)
    return is_table and bool(parts) and not any(part.lower for part in parts)


def _is_one_of_several(rows: Axis, axis: Axis) -> bool:
    """A batch of one sample, by whose size the table was cut."""
    is_measured = any(part.upper and size_read(part.upper) for part in _slices(rows))
    return rows.size == 1 and is_measured and axis.evidence(Role.BATCH) is not None


def _index(node: ast.AST | None) -> list[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return []
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _slices(rows: Axis) -> list[ast.Slice]:
    return [each for each in _index(rows.window.site.node if rows.window else None) if isinstance(each, ast.Slice)]


def _name(rows: Axis) -> str:
    node = rows.window.site.node if rows.window else None
    return name_of(node.value) if isinstance(node, ast.Subscript) else ""


def _row_at_length(data: Value, table: Value) -> Pick | None:
    """`table[:, x.size(1)]`. A loop's counter, or a layer's number, can be equal to the length too."""
    picks = table.all(Pick)
    if not picks or factors(table.dims[:-1]) or not factors(table.dims[-1:]):
        return None
    pick = picks[-1]
    is_length = any(equal(pick.index, axis.size) for axis in factors(data.dims[:2]))
    is_written_so = any(size_read(each) or role_of_name(name_of(each)) is Role.TIME for each in _plain(pick))
    return pick if is_length and is_written_so else None


def _plain(pick: Pick) -> list[ast.expr]:
    """The parts of its index that may be a size as it is. A `step` or `time` is rather one entry."""
    parts = (each for each in _index(pick.site.node) if not isinstance(each, ast.BinOp))
    return [each for each in parts if name_of(each) not in ("time", "steps", "time_step", "timestep", "n_step")]
