"""The functions of `torch` and `torch.nn.functional`."""

from rnnguard.algebra import ops
from rnnguard.algebra.specs.attention import FUNCTION
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import (
    Array,
    External,
    LibraryObject,
    Measured,
    Obj,
    Unknown,
    exact_items,
    is_whole,
    truth,
)
from rnnguard.lint.libraries import arrays, networks
from rnnguard.lint.tensors import dtypes, methods

_INITIALISERS = "uniform normal trunc_normal constant ones zeros eye orthogonal sparse xavier_uniform xavier_normal"
_INITIALISERS += " kaiming_uniform kaiming_normal"
_NAMES = " ".join(
    name for name in ops.OPERATIONS if name not in ("float", "double", "half", "long", "int", "bool", "short", FUNCTION)
)


@models("torch torch.nn.functional torch.special torch.Tensor", _NAMES)
def _operation(machine: Machine, call: Call, name: str) -> Obj:
    if "input" in call.kwargs and not call.args:
        call = call.given((call.kwargs["input"],), {k: v for k, v in call.kwargs.items() if k != "input"})
    return networks.functional(machine, call, name) or methods.operate(machine, name, call)


@models("torch.fft", ops.spectra.TRANSFORMS)
def _transform(machine: Machine, call: Call, name: str) -> Obj:
    return _operation(machine, call, f"fft_{name}")


@models("torch", "tensor as_tensor asarray from_numpy")
def _from_data(machine: Machine, call: Call, name: str) -> Obj:
    data = call.get(0, "data")
    if isinstance(data, Value):
        return methods.operate(machine, "tensor" if name == "tensor" else "as_tensor", call)
    result = arrays.from_data(machine, data, call.node)
    if isinstance(result, Value):
        given = call.get(1, "dtype", None)
        # Python's floats become the default dtype, and NumPy's stay as they are.
        keeps = isinstance(data, Array) or result.dtype != "float64"
        result.dtype = dtypes.named(given) if given is not None else result.dtype if keeps else None
    return result


@models("torch torch.cuda", "Tensor FloatTensor DoubleTensor LongTensor IntTensor BoolTensor ByteTensor")
def _legacy(machine: Machine, call: Call, name: str) -> Obj:
    if len(call.args) > 1 or (call.args and is_whole(call.args[0])):
        result = methods.operate(machine, "empty", call)
    elif (given := exact_items(call.get(0))) and any(isinstance(each, Measured) for each in given):
        result = machine.unknown(call.node)  # a `torch.Size` gives sizes, and a tuple gives data
    else:
        result = arrays.from_data(machine, call.get(0), call.node)
        if isinstance(result, Value) and not result.rank:
            result = machine.unknown(call.node)  # a whole number gives a size
    if isinstance(result, Value) and not isinstance(call.get(0), Value):
        result.dtype = dtypes.named(External(f"torch.{name}"))
    return result


@models("torch.autograd", "Variable")
@models("torch.nn torch.nn.parameter", "Parameter")
def _variable(machine: Machine, call: Call, name: str) -> Obj:
    return methods.operate(machine, "detach", Call(call.node, (call.get(0, "data"),)))


@models("torch.nn.init", " ".join(f"{name} {name}_" for name in _INITIALISERS.split()))
def _initialise(machine: Machine, call: Call, name: str) -> Obj:
    return call.get(0, "tensor")


@models("torch", "eye")
def _identity(machine: Machine, call: Call, name: str) -> Obj:
    return methods.operate(
        machine, "empty", Call(call.node, (call.get(0, "n"), call.get(1, "m", call.get(0, "n")))), []
    )


@models("torch", "device")
def _device(machine: Machine, call: Call, name: str) -> Obj:
    return Unknown("device")


@models("torch torch.autograd", "no_grad inference_mode enable_grad set_grad_enabled")
def _grad_mode(machine: Machine, call: Call, name: str) -> Obj:
    enabled = truth(call.get(0, "mode")) is True if name == "set_grad_enabled" else name == "enable_grad"
    return LibraryObject("grad_mode", {"enabled": enabled}, machine.site(call.node))


@models("torch", "set_default_dtype set_default_tensor_type")
def _change_default(machine: Machine, call: Call, name: str) -> None:
    machine.default_dtypes = False


@models("torch", "compile")
@models("torch.jit", "script")
@models("torch.nn torch.nn.parallel", "DataParallel DistributedDataParallel")
@models("torch.nn.utils torch.nn.utils.parametrizations", "weight_norm spectral_norm")
def _same_model(machine: Machine, call: Call, name: str) -> Obj:
    return call.get(0, "module")


@models("torch.utils.checkpoint", "checkpoint")
def _checkpoint(machine: Machine, call: Call, name: str) -> Obj:
    return machine.call(call.get(0), call.given(call.args[1:], {}))
