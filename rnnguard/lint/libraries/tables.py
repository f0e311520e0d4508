"""pandas: the tables and columns that are read from a file, on their way to an array."""

from typing import NamedTuple

from rnnguard.algebra.axes import Dim
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine, Method, bound
from rnnguard.lint.core.objects import (
    Array,
    Instance,
    Items,
    Key,
    Obj,
    Table,
    all_of,
    exact_items,
    is_number,
    plain,
)
from rnnguard.lint.core.symbols import new_dim
from rnnguard.lint.libraries.arrays import as_array
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import indexing

_KEEPS_ROWS = "astype copy fillna ffill bfill interpolate drop set_index rename shift diff pct_change clip round abs"
_CHANGES_ROWS = "dropna drop_duplicates sort_values sort_index sample head tail query"


class _Data(NamedTuple):
    """The number of a table's columns is never taken for known: too much changes it in place."""

    rows: Dim
    is_column: bool = False
    computed: frozenset[Key] = frozenset()  # columns whose cells may hold anything, such as lists of tokens

    def array(self, machine: Machine, node: Node) -> Obj:
        if self.computed:
            return machine.unknown(node)
        return Array(Value([self.rows] if self.is_column else [self.rows, new_dim()]))


@models("pandas", "read_csv read_table read_excel")
def _read(machine: Machine, call: Call, name: str) -> Obj:
    is_plain = not call.more_kwargs and call.kwargs.keys().isdisjoint(
        ("chunksize", "iterator", "converters", "squeeze")
    )
    is_one_sheet = isinstance(call.get(1 if name == "read_excel" else None, "sheet_name", 0), int | str)
    return _object(machine, call.node, _Data(new_dim())) if is_plain and is_one_sheet else machine.unknown(call.node)


def _object(machine: Machine, node: Node, data: _Data) -> Instance:
    table = Instance(None, {})
    table.attributes = _attributes(machine, node, table, data)
    return table


def _attributes(machine: Machine, node: Node, table: Instance, data: _Data) -> Table:
    def item(machine: Machine, call: Call) -> Obj:
        key = call.get(0)
        is_replaced = isinstance(key, str) and key in table.attributes  # as in `table.text = ...`
        return machine.unknown(call.node) if is_replaced else _item(machine, data, key, call)

    def set_item(machine: Machine, call: Call) -> None:
        key, value = call.get(0), call.get(1)
        if not is_number(value) and not isinstance(as_array(machine, value, call.node), Array):
            changed = data._replace(computed=data.computed | {key if isinstance(key, str) else None})
            for name, each in _attributes(machine, call.node, table, changed).items():
                machine.journal.store(table.attributes, name, each)

    methods = (*_KEEPS_ROWS.split(), *_CHANGES_ROWS.split(), "reset_index", "to_numpy", "__array__", "__len__")
    attributes: Table = {name: bound(_method, data, name) for name in methods}
    attributes |= {"__getitem__": Method(item), "__setitem__": Method(set_item)}
    attributes["insert"] = Method(lambda machine, call: set_item(machine, call.given(call.args[1:])))
    attributes |= {name: Instance(None, {"__setitem__": Method(set_item)}) for name in ("loc", "at")}
    attributes["iloc"] = Instance(None, {"__getitem__": bound(_by_position, data, "iloc")})
    attributes["values"] = data.array(machine, node)
    return attributes


def _method(machine: Machine, data: _Data, call: Call, name: str) -> Obj:
    if name == "__len__":
        return Value([data.rows]).shape[0]
    if name in ("to_numpy", "__array__"):
        return data.array(machine, call.node)
    if name == "reset_index" and data.is_column and call.get(None, "drop", False) is not True:
        return machine.unknown(call.node)
    is_resized = name in _CHANGES_ROWS.split() or (name == "drop" and not call.kwargs.keys() & {"columns", "axis"})
    renamed = {None} if name == "rename" and data.computed else set()
    return _object(
        machine, call.node, _Data(new_dim() if is_resized else data.rows, data.is_column, data.computed | renamed)
    )


def _item(machine: Machine, data: _Data, key: Obj, call: Call) -> Obj:
    names = [key] if isinstance(key, str) else all_of(str, exact_items(key) or ())
    if names and not data.is_column:
        return _object(machine, call.node, _Data(data.rows, isinstance(key, str), data.computed & {None, *names}))
    return _by_position(machine, data, call, "") if isinstance(key, slice) else machine.unknown(call.node)


def _by_position(machine: Machine, data: _Data, call: Call, name: str) -> Obj:
    index = call.get(0)
    rows, columns = index if isinstance(index, tuple) and len(index) == 2 else (index, slice(None))
    is_one = isinstance(plain(columns), int)
    if not isinstance(rows, slice) or not (is_one or isinstance(columns, slice | Items)):
        return machine.unknown(call.node)
    part = indexing.indexed(machine, Value([data.rows]), rows, call.node)
    return (
        _object(machine, call.node, _Data(part.dims[0], data.is_column or is_one, data.computed))
        if isinstance(part, Value)
        else part
    )
