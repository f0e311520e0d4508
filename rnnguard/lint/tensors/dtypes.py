"""A tensor's dtype, where the source settles it."""

from rnnguard.algebra import ops
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call
from rnnguard.lint.core.objects import External, Obj, Unknown, is_whole

_TORCH = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32"}
_PYTHON = {"float": "float64", "int": "int64", "bool": "bool", "double": "float64", "bool_": "bool"}
_EXACT = ("float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")
_CLOSED = (
    "add",
    "sub",
    "mul",
    "floordiv",
    "mod",
    "clamp",
    "clip",
    "abs",
    "neg",
    "masked_fill",
    "tril",
    "triu",
)
_BITWISE = ("and", "or", "xor", "bitwise_and", "bitwise_or")


def named(obj: Obj) -> str | None:
    """The dtype that `torch.long`, `np.float32`, `torch.LongTensor`, `float` or `"float32"` means."""
    library, _, name = (obj.name if isinstance(obj, External) else obj if isinstance(obj, str) else "").rpartition(".")
    if library.startswith("torch"):
        name = name.removesuffix("Tensor").lower()
        name = _TORCH.get(name, {"byte": "uint8"}.get(name, name))
    else:
        name = _PYTHON.get(name, name)
    return name if name in _EXACT else None


def of_result(name: str, call: Call, result: Value) -> str | None:
    if call.kwargs.get("dtype") is not None:
        return named(call.kwargs["dtype"])
    tensors = call.tensors
    if name in ("to", "type", "as_tensor", "tensor") and tensors:
        return _converted(tensors[0], call.args[1:])
    if name in ("bool", "byte"):
        return named(External(f"torch.{name}"))
    if name in ("argmax", "argmin", "argsort", "multinomial", "one_hot"):
        return "int64"
    if name in (*_CLOSED, *_BITWISE, "cumsum"):
        return _of_arithmetic(name, call)
    if ops.OPERATIONS[name] is ops.pointwise.keep_axes and name.startswith(("is", "logical", "invert")):
        return "bool"
    return result.dtype


def _of_arithmetic(name: str, call: Call) -> str | None:
    kinds = {tensor.dtype for tensor in call.tensors}
    operands = (*call.args, *call.kwargs.values())
    has_integer = any(is_whole(each) and not isinstance(each, bool) for each in call.args)
    if name in _BITWISE and kinds <= {"bool", None} and not has_integer:
        return "bool" if "bool" in kinds else None  # a mask is combined with another
    if len(kinds) != 1 or not all(isinstance(each, Value) or is_whole(each) for each in operands):
        return None
    kind = kinds.pop()
    is_widened = kind == "bool" or (name == "cumsum" and "float" not in str(kind) and kind != "int64")
    return None if is_widened and not (kind == "bool" and name in ("tril", "triu", "masked_fill")) else kind


def _converted(tensor: Value, targets: tuple[Obj, ...]) -> str | None:
    wanted = [each for each in targets if not is_device(each)]
    return named(wanted[0]) if wanted else tensor.dtype


def is_device(obj: Obj) -> bool:
    return (isinstance(obj, str | int) and not named(obj)) or (isinstance(obj, Unknown) and "dev" in obj.name.lower())
