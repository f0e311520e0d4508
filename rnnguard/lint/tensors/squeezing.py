"""`squeeze`, whose result depends on sizes that the source may not spell out."""

from rnnguard.algebra.axes import Dim, size_of
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.marks import AssumedRank
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Obj, first_axis


def squeeze(machine: Machine, call: Call, name: str) -> Obj:
    tensor, at = call.get(0), call.get(1, "axis" if "axis" in call.kwargs else "dim", None)
    if not isinstance(tensor, Value):
        return None
    if at is None:
        return _everywhere(machine, call, tensor)
    if not isinstance(at, int) or not -tensor.rank <= at < tensor.rank or isinstance(tensor.shape[at], int):
        return None
    rest = [dim for other, dim in enumerate(tensor.dims) if other != at % tensor.rank]
    # Whoever names the axis of the outputs, or of the layers, has one of them.
    is_meant = all(axis.used_as in (Role.FEATURE, Role.LAYERS) for axis in tensor.dims[at])
    return _assumed(machine, call, tensor, rest) if is_meant else _by_use(machine, call, tensor, rest)


def _everywhere(machine: Machine, call: Call, tensor: Value) -> Obj:
    rest = [dim for dim in tensor.dims if size_of(dim) != 1]
    # A batch of unknown size is not what a bare `squeeze()` is meant to remove.
    in_doubt = [dim for dim in rest if not isinstance(size_of(dim), int) and not dim[0].evidence(Role.BATCH)]
    if not in_doubt:
        return tensor.view(rest)
    # If such an axis goes after all, no later index can take the batch for another.
    if len(rest) == 1 or (len(in_doubt) == 1 and [dim[0].used_as for dim in rest] == [Role.TIME, Role.FEATURE]):
        return _assumed(machine, call, tensor, rest)
    return _by_use(machine, call, tensor, rest)


def _assumed(machine: Machine, call: Call, tensor: Value, dims: list[Dim]) -> Value:
    return tensor.view(dims).marked(AssumedRank(machine.site(call.node)))


def _by_use(machine: Machine, call: Call, tensor: Value, dims: list[Dim]) -> Obj:
    """The result has these axes, if its use shows that it has so many."""
    result = machine.unknown(call.node, tensor, rows=first_axis(tensor) if dims[:1] == [tensor.dims[0]] else None)
    return _assumed(machine, call, tensor, dims) if isinstance(result, Value) and result.rank == len(dims) else result
