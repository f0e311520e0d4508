"""NumPy, as far as data passes through it on its way to a model."""

from rnnguard.algebra.axes import Axis
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.origins import Created
from rnnguard.algebra.sizes import Formula, add, divide, multiply, product
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.objects import (
    Array,
    External,
    Instance,
    Items,
    Obj,
    Range,
    Unknown,
    as_size,
    exact_items,
    is_number,
    is_whole,
    number,
    plain,
    positions,
    unwrap,
    wrap,
)
from rnnguard.lint.core.symbols import leading_axis, new_dim, new_symbol, random_symbol, without_products
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import dtypes, indexing, joins, methods, windows
from rnnguard.lint.tensors.results import overwrite

MAX_NESTING = 5

_RANDOM = "numpy.random"
# Each distribution, with the position of its `size` and the dtype that it gives.
_DRAWS = dict.fromkeys(("random", "random_sample", "standard_normal"), (0, "float64"))
_DRAWS |= dict.fromkeys(("normal", "uniform"), (2, "float64"))
_DRAWS |= {"exponential": (1, "float64"), "poisson": (1, "int64")}
_DRAWS |= dict.fromkeys(("randint", "integers", "binomial"), (2, "int64"))
_FLOATING = "sin cos tan tanh exp log log1p sqrt"
_AS_IN_TORCH = (
    "abs sign square floor ceil roll nan_to_num clip cumsum flip sum mean std var argmax argmin squeeze swapaxes "
    "moveaxis reshape ravel where round"
)


def as_array(machine: Machine, data: Obj, node: Node) -> Obj:
    convert = machine.method_of(data, "__array__", node)
    return machine.call(convert, Call(node)) if convert else data


def from_data(machine: Machine, data: Obj, node: Node, depth: int = 0) -> Obj:
    """The tensor that nested lists, numbers or an array make."""
    data = plain(unwrap(as_array(machine, data, node)))
    if isinstance(data, Value):
        return data.view(data.dims if data.marks else without_products(data.dims), Change.DETACH)
    if is_number(data):
        return Value((), dtype={bool: "bool", int: "int64", float: "float64"}.get(type(data)))
    if depth < MAX_NESTING and (isinstance(data, Items | Range | tuple)):
        items = machine.iterate(data, node)
        parts = [from_data(machine, each, node, depth + 1) for each in items.items]
        if parts and all(isinstance(part, Value) for part in parts):
            result = _joined(machine, Call(node, (items.like(parts),)), "stack")
            if isinstance(result, Value) and result.rank == 1 and items.track:
                result.layout = ((Axis(items.track, result.shape[0], window=items.window),),)
            return result
        if depth == 0 and parts:
            return joins.stacked_unknowns(machine, items, node)
    if isinstance(data, Unknown) and data.lineage and not depth:
        return data.relative(rows=data.rows)
    return Unknown() if depth else machine.unknown(node)


def computed(machine: Machine, name: str, call: Call) -> Obj:
    """An operation that NumPy and torch spell alike. NumPy never narrows a float64."""
    call = call.given(tuple(map(unwrap, call.args)))
    result = methods.operate(machine, name, call)
    if isinstance(result, Value) and not result.dtype and "dtype" not in call.kwargs:
        kinds = {value.dtype for value in call.tensors}
        makes_floats = name in (*_FLOATING.split(), "truediv", "mean", "std") or any(
            type(a) is float for a in call.args
        )
        is_wide = any(value.dtype == "float64" and value.rank for value in call.tensors)
        result.dtype = "float64" if is_wide or (makes_floats and kinds == {"int64"}) else None
    return number() if isinstance(result, Value) and not result.rank else wrap(result)


def item(machine: Machine, array: Array, index: Obj, node: Node) -> Obj:
    """Beside a list of indices, NumPy counts a number as one too, and moves them to the front if they stand apart."""
    parts = index if isinstance(index, tuple) else ()
    picks = [at for at, part in enumerate(parts) if not (isinstance(part, slice) or part is None or part is ...)]
    if any(isinstance(parts[at], Items | Array | Value | Range) for at in picks) and picks[-1] - picks[0] >= len(picks):
        return machine.unknown(node)
    return wrap(indexing.indexed(machine, array.value, index, node))


def attribute(machine: Machine, array: Array, name: str, node: Node) -> Obj:
    if name in ("shape", "ndim", "T"):
        return wrap(methods.attribute(machine, array.value, name, node))
    return (
        product(array.value.shape) or new_symbol()
        if name == "size"
        else Method(lambda machine, call: _function(machine, call.on(array), name))
    )


@models("numpy", f"{_FLOATING} {_AS_IN_TORCH} transpose expand_dims max min copy")
def _function(machine: Machine, call: Call, name: str) -> Obj:
    array = call.get(0)
    if isinstance(plain(array), int | float | Formula):
        return number()
    if isinstance(array, Unknown) and (name in _FLOATING.split() or name == "expand_dims"):
        return array.relative(int(name == "expand_dims"))
    array = wrap(array)
    call = call.given((array, *call.args[1:]))
    if not isinstance(array, Array):
        return machine.unknown(call.node)
    if name == "astype":
        return Array(Value(array.value.dims, array.value.marks, array.value.origin, dtypes.named(call.get(1, "dtype"))))
    if name == "resize":
        resized = methods.operate(machine, "reshape", Call(call.node, (array.value, *call.args[1:])))
        overwrite(machine, array.value, resized, call.node)
        return None
    if name == "tolist":
        return methods.method(machine, array.value, Call(call.node), name)
    if name == "transpose":
        return computed(machine, "permute" if call.args[1:] else "T", call)
    spelled = {"expand_dims": "unsqueeze", "max": "amax", "min": "amin", "copy": "clone", "flatten": "ravel"}
    if name in spelled or name in (*_FLOATING.split(), *_AS_IN_TORCH.split()):
        flattens = name == "cumsum" and array.value.rank > 1 and len(call.args) + len(call.kwargs) == 1
        if not flattens and "order" not in call.kwargs:
            return computed(machine, spelled.get(name, name), call)
    return machine.unknown(call.node)


@models("numpy", "maximum minimum add subtract multiply divide power mod")
def _entrywise(machine: Machine, call: Call, name: str) -> Obj:
    if not any(isinstance(each, Array) for each in call.args):
        return number() if all(map(is_number, call.args)) else machine.unknown(call.node)
    return computed(machine, "pow" if name == "power" else name, call)


@models("numpy", "array asarray ascontiguousarray float32 float64")
def _array(machine: Machine, call: Call, name: str) -> Obj:
    result = from_data(machine, call.get(0), call.node)
    if isinstance(result, Value) and (given := name if "float" in name else call.get(1, "dtype", None)) is not None:
        result.dtype = dtypes.named(given)
    if "ndmin" in call.kwargs:
        if not isinstance(result, Value) or not isinstance(rank := call.kwargs["ndmin"], int) or rank > MAX_NESTING:
            return machine.unknown(call.node)
        result.layout = (*(new_dim(1) for _ in range(rank - result.rank)), *result.dims)
    return wrap(result)


@models("numpy", "stack concatenate hstack vstack")
def _join(machine: Machine, call: Call, name: str) -> Obj:
    return wrap(_joined(machine, call, name))


def _joined(machine: Machine, call: Call, name: str) -> Obj:
    result = joins.join(machine, call, name)
    adds_rows = name == "stack" and len(call.args) == 1 and not call.kwargs
    if adds_rows and isinstance(result, Value) and not result.dims[0][0].role:
        rows, stacked = leading_axis(result.shape[0]), result.dims[0][0]
        result.layout = ((rows,), *result.dims[1:])
        for each in result.all(windows.Windows):
            each.rows = rows if each.rows.track is stacked.track else each.rows
    return result


@models("numpy", "eye identity")
def _identity(machine: Machine, call: Call, name: str) -> Obj:
    return _made(machine, call, (call.get(0, "N"), call.get(1, "M", call.get(0, "N"))), "float64", hinted=False)


@models("numpy", "array_split split")
def _sections(machine: Machine, call: Call, name: str) -> Obj:
    array, count = call.get(0), call.get(1)
    if not isinstance(array, Array) or not is_whole(count) or len(call.args) > 2 or call.kwargs or not array.value.rank:
        return machine.unknown(call.node)
    size = divide(array.value.shape[0], as_size(count)) or new_symbol()
    starts = positions(Range(0, as_size(count), 1))
    cuts = [slice(multiply(at, size), multiply(add(at, 1), size)) for at in map(as_size, starts.items)]
    return starts.like(machine.item(array, cut, call.node) for cut in cuts)


@models("numpy", "column_stack")
def _columns(machine: Machine, call: Call, name: str) -> Obj:
    columns = exact_items(call.get(0)) or (None,)
    is_flat = all(isinstance(each, Array) and each.value.rank == 1 for each in columns)
    return wrap(joins.join(machine, Call(call.node, (columns, 1)), "stack" if is_flat else "cat"))


@models("numpy.lib.stride_tricks", "sliding_window_view")
def _windows(machine: Machine, call: Call, name: str) -> Obj:
    array, width, axis = call.get(0), call.get(1, "window_shape"), call.get(2, "axis", None)
    if not isinstance(array, Array) or not is_whole(width) or (axis is None and array.value.rank != 1):
        return machine.unknown(call.node)
    return computed(machine, "unfold", Call(call.node, (array, axis or 0, width, 1)))


@models("sklearn.model_selection", "train_test_split")
def _train_and_test(machine: Machine, call: Call, name: str) -> Obj:
    cuts = [slice(None, new_symbol()) for _ in range(2)]
    parts = [machine.item(data, cut, call.node) for data in call.args for cut in cuts]
    return Unknown() if call.more_args else Items(parts)


@models("sklearn.preprocessing", "MinMaxScaler StandardScaler RobustScaler MaxAbsScaler")
def _scaler(machine: Machine, call: Call, name: str) -> Obj:
    scaler = Instance(None, dict.fromkeys(("transform", "fit_transform", "inverse_transform"), Method(_scaled)))
    scaler.attributes["fit"] = Method(lambda *_: scaler)
    return scaler


def _scaled(machine: Machine, call: Call) -> Obj:
    """A scaler takes and gives a table."""
    table = call.get(0)
    return Array(Value(table.value.dims if isinstance(table, Array) else [new_dim(), new_dim()]))


def _made(machine: Machine, call: Call, size: Obj, dtype: str | None, hinted: bool = True) -> Obj:
    size = (size,) if is_whole(size) else size
    if exact_items(size) is None:
        return machine.unknown(call.node)
    result = methods.operate(machine, "empty", Call(call.node, (size,)), None if hinted else [])
    if isinstance(result, Value):
        result.dtype = dtypes.named(call.kwargs["dtype"]) if "dtype" in call.kwargs else dtype
    return wrap(result)


@models("numpy", "zeros ones empty")
def _filled(machine: Machine, call: Call, name: str) -> Obj:
    return _made(machine, call, call.get(0, "shape"), dtypes.named(call.get(1, "dtype", "float64")))


@models("numpy", "arange")
def _arange(machine: Machine, call: Call, name: str) -> Obj:
    is_counted = all(map(is_whole, call.args)) and len(call.args) < 3
    result = methods.operate(machine, "arange", call) if is_counted else Value([new_dim()])
    if isinstance(result, Value) and is_counted and "dtype" not in call.kwargs:
        result.dtype = "int64"
    return wrap(result)


@models("numpy", "linspace")
def _linspace(machine: Machine, call: Call, name: str) -> Obj:
    if not all(map(is_number, call.args)) or "retstep" in call.kwargs:
        return machine.unknown(call.node)
    dtype = dtypes.named(call.get(5, "dtype", "float64"))
    return Array(Value([new_dim(as_size(call.get(2, "num", 50)))], origin=Created.ARANGE, dtype=dtype))


@models(_RANDOM, "default_rng RandomState")
def _generator(machine: Machine, call: Call, name: str) -> Obj:
    return External(_RANDOM)


@models(_RANDOM, "rand randn")
def _uniform(machine: Machine, call: Call, name: str) -> Obj:
    if call.more_args:
        return machine.unknown(call.node)
    return _made(machine, call, call.args, "float64") if call.args else number()


@models(_RANDOM, " ".join(_DRAWS))
def _draw(machine: Machine, call: Call, name: str) -> Obj:
    position, dtype = _DRAWS[name]
    size, is_index = call.get(position, "size", None), name in ("randint", "integers")
    if size is None and isinstance(like := call.get(0), Array):
        return Array(Value(like.value.dims, dtype=dtype))
    if size is None and not all(map(is_number, call.args)) and not is_index:
        return Unknown()
    if size is None:
        return random_symbol() if is_index else number()
    result = _made(machine, call, size, dtype if len(call.args) <= position + 1 else None)
    if isinstance(result, Array) and is_index:
        result.value.origin = Created.RANDINT
    return result


@models(_RANDOM, "permutation choice")
def _permutation(machine: Machine, call: Call, name: str) -> Obj:
    count = call.get(0) if name == "permutation" else call.get(1, "size")
    if not is_whole(call.get(0)) or not is_whole(count):
        return machine.unknown(call.node)
    origin = Created.RANDPERM if name == "permutation" else Created.RANDINT
    return Array(Value([new_dim(as_size(count))], origin=origin, dtype="int64"))
