"""The modules of `torch.nn`, and calling a model."""

import re

from rnnguard.algebra.axes import fresh, resized
from rnnguard.algebra.events import WidthCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.marks import Pass, Reported
from rnnguard.algebra.sizes import Size, add, differ, multiply, subtract
from rnnguard.algebra.specs.attention import ATTENTION
from rnnguard.algebra.specs.layers import LAYERS
from rnnguard.algebra.specs.widths import WIDTHS
from rnnguard.algebra.values import Value
from rnnguard.lint.core import dicts, lists
from rnnguard.lint.core.library import HANDLERS, Parameters, construct, models
from rnnguard.lint.core.machine import Call, Machine, Method, bound
from rnnguard.lint.core.merging import merge
from rnnguard.lint.core.objects import (
    MISSING,
    External,
    Instance,
    Items,
    LibraryObject,
    Mapping,
    Missing,
    Obj,
    Partial,
    Table,
    Trait,
    Unknown,
    as_size,
    exact_items,
    plain,
    some,
    truth,
)
from rnnguard.lint.core.symbols import with_symbols
from rnnguard.lint.libraries import attention, declarations, language_models, losses, pretrained, recurrent, vision
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import dtypes, methods

_ENTRYWISE = (
    "Identity Dropout Dropout1d Dropout2d Dropout3d AlphaDropout ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU GELU SiLU "
    "Mish Tanh Sigmoid LogSigmoid Softplus Softsign Hardtanh Hardswish LayerNorm RMSNorm GroupNorm BatchNorm1d "
    "BatchNorm2d BatchNorm3d InstanceNorm1d InstanceNorm2d InstanceNorm3d SyncBatchNorm LocalResponseNorm "
    "RReLU Hardsigmoid Threshold Tanhshrink Softshrink Hardshrink"
)
_WINDOW: Parameters = {"kernel_size": ..., "stride": None, "padding": 0, "dilation": 1}
_PARAMETERS: dict[str, Parameters] = {
    "Linear": {"in_features": ..., "out_features": ...},
    "LazyLinear": {"out_features": ...},
    "Embedding": {"num_embeddings": ..., "embedding_dim": ...},
    "Flatten": {"start_dim": 1, "end_dim": -1},
    "Unflatten": {"dim": ..., "unflattened_size": ...},
    "Softmax": {"dim": None},
    "LogSoftmax": {"dim": None},
    **{kind: {} for kind in _ENTRYWISE.split()},
    **{kind: {width.setting: ...} for kind, width in WIDTHS.items() if "Norm" in kind},
    "GroupNorm": {"num_groups": ..., "num_channels": ...},
    **{f"Conv{n}d": {"in_channels": ..., "out_channels": ..., **_WINDOW, "stride": 1} for n in "123"},
    **{f"ConvTranspose{n}d": {"in_channels": ..., "out_channels": ..., "kernel_size": ...} for n in "123"},
    **{f"MaxPool{n}d": {**_WINDOW, "return_indices": False, "ceil_mode": False} for n in "123"},
    **{f"AvgPool{n}d": {"kernel_size": ..., "stride": None, "padding": 0, "ceil_mode": False} for n in "123"},
    **{f"Adaptive{how}Pool{n}d": {"output_size": ...} for how in ("Avg", "Max") for n in "123"},
}
_OPERATIONS = {kind: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower() for kind in _PARAMETERS}
_SETTINGS_AS_ARGUMENTS = ("Flatten", "Unflatten", "Softmax", "LogSoftmax", "Adaptive")
_CONVERTING = ("double", "half", "bfloat16", "type", "to")
_RETURNS_SELF = (*_CONVERTING, "cuda", "cpu", "train", "eval", "float", "requires_grad_", "apply")
_METHODS = (
    *_RETURNS_SELF,
    "parameters",
    "register_buffer",
    "register_parameter",
    "add_module",
    "register_module",
    "register_forward_hook",
    "register_forward_pre_hook",
    "save_hyperparameters",
)


def is_specific(kind: str) -> bool:
    """Whether it is a class that no other modelled class derives from."""
    return kind in _PARAMETERS or kind in LAYERS or kind in ATTENTION


@models("torch.nn torch.nn.modules", " ".join(_PARAMETERS))
def _module(machine: Machine, call: Call, kind: str) -> Obj:
    return construct(machine, call, kind, _PARAMETERS[kind])


@models("torch.nn.Embedding", "from_pretrained")
def _pretrained(machine: Machine, call: Call, name: str) -> Obj:
    table = call.get(0, "embeddings")
    width = table.shape[-1] if isinstance(table, Value) and table.rank else Unknown()
    return construct(machine, Call(call.node, (Unknown(), width)), "Embedding", _PARAMETERS["Embedding"])


@models("torch.nn torch.nn.modules", "Sequential ModuleList ParameterList ModuleDict")
def _container(machine: Machine, call: Call, kind: str) -> Obj:
    held: Obj
    if kind == "ModuleDict":
        held = Mapping({})
        dicts.update(machine, held, call.get(0, "modules", None) or (), call.node)
    elif kind != "Sequential":
        held = Items(*machine.iterate(call.get(0, "modules", None) or (), call.node).contents)
    elif isinstance(named := call.get(0), Mapping):
        held = dicts.listed(named, "values")
    else:
        held = Items(*lists.joined(Items(call.args), call.starred or some())) if call.more_args else Items(call.args)
    return LibraryObject(kind, {}, machine.site(call.node), traits={Trait.MEMBERS: held})


def members(module: Instance | LibraryObject) -> Obj:
    base = module.traits.get(Trait.BASE, module)
    return base.traits.get(Trait.MEMBERS) if isinstance(base, LibraryObject) else None


def initialise_base(machine: Machine, instance: Instance, call: Call, name: str) -> None:
    bases = (base for base in instance.ancestry if isinstance(base, External) and base.name in HANDLERS)
    if (base := next(bases, None)) and base.name.startswith(("torch.nn.", "torchtext.")):
        machine.journal.store(instance.traits, Trait.BASE, machine.call(base, call))


def inherited(machine: Machine, instance: Instance, name: str, node: Node) -> Obj | Missing:
    """What an instance of the user's class has from `nn.Module`, or from a layer that it derives from."""
    base = instance.traits.get(Trait.BASE)
    if name == "__init__":
        return bound(initialise_base, instance, name)
    if name in _METHODS:
        return bound(_method, instance, name)
    if name in ("training", "module", "__call__"):
        return machine.training if name == "training" else instance
    return attribute(machine, base, name, node) if isinstance(base, LibraryObject) else MISSING


def attribute(machine: Machine, module: LibraryObject, name: str, node: Node) -> Obj:
    if module.kind in ATTENTION and (part := attention.part(module, name)) is not None:
        return part
    if name in module.attributes:
        return module.attributes[name]
    if name in ("forward", "__call__"):
        return module
    if name in _METHODS:
        return bound(_method, module, name)
    if name in ("append", "extend", "insert", "items", "keys", "values", "update") and (held := members(module)):
        return machine.attribute(held, name, node)
    if module.kind == vision.KIND and (part := vision.part(module, name)):
        return part
    if name == "weight" and module.kind in ("Linear", "Embedding"):
        sizes = [as_size(module.attributes[each]) for each in _PARAMETERS[module.kind]]
        rows, columns = sizes[::-1] if module.kind == "Linear" else sizes
        return Value(with_symbols((fresh(rows, Role.FEATURE), fresh(columns, Role.FEATURE))))
    return machine.unknown(node, name=name)


def _method(machine: Machine, module: Instance | LibraryObject, call: Call, name: str) -> Obj:
    key = call.get(0, "name")
    if name in ("train", "eval"):
        machine.training = name == "train" and call.get(0, "mode", True)
        machine.training = Unknown() if machine.is_conditional else machine.training
    elif name in _CONVERTING:
        only_moved = name == "to" and "dtype" not in call.kwargs and all(map(dtypes.is_device, call.args))
        machine.default_dtypes = machine.default_dtypes and only_moved
    elif name.endswith("hook"):
        machine.journal.store(module.traits, Trait.IS_HOOKED, True)
    elif name == "save_hyperparameters":
        given = {key: value for key, value in machine.frame.scope.names.items() if value is not module}
        machine.journal.store(module.attributes, "hparams", Instance(None, given))
    elif name.startswith(("register", "add")):
        if isinstance(held := members(module), Items) and "module" in name:
            lists.append(machine, held, call.get(1))
        elif isinstance(held, Mapping) and "module" in name:
            dicts.put(machine, held, key, call.get(1))
        if isinstance(key, str):
            machine.journal.store(module.attributes, key, call.get(1))
    return module if name in _RETURNS_SELF else some() if name == "parameters" else Unknown()


def forward(machine: Machine, module: Instance | LibraryObject, call: Call) -> Obj:
    if Trait.IS_HOOKED in module.traits:
        return machine.unknown(call.node, *call.args)  # a hook may change what goes in and what comes out
    declarations.guarded_input(machine, module, call)
    call = language_models.with_labels_noted(machine, call) if "labels" in call.kwargs else call
    last_followed = machine.last_followed
    machine.model_calls += 1
    machine.model_depth += 1
    try:
        result = _forward(machine, module, call)
    finally:
        machine.model_depth -= 1
    if isinstance(module, Instance) and machine.last_followed is not last_followed:
        losses.suppose_trained_on_the_way(machine, result, machine.site(call.node))
    if not machine.model_depth and not machine.is_conditional and isinstance(module, Instance):
        machine.outputs.append((result, machine.site(call.node)))
    return result


def _forward(machine: Machine, module: Instance | LibraryObject, call: Call) -> Obj:
    if isinstance(module, Instance):
        own = machine.method_of(module, "__call__", call.node)
        function = own or machine.attribute(module, "forward", call.node)
        is_callable = isinstance(function, Partial | LibraryObject | Method)
        return machine.call(function, call) if is_callable else machine.unknown(call.node, *call.args)
    kind, settings, source = module.kind, module.attributes, call.get(0, "input")
    if recurrent.is_layer(module):
        return recurrent.run(machine, module, call)
    if kind in _FORWARDS:
        return _FORWARDS[kind](machine, module, call)
    if kind == "Sequential" and isinstance(held := members(module), Items):
        return _in_turn(machine, held, source, call.node)
    if kind not in _PARAMETERS:
        return machine.unknown(call.node, *call.args)
    if kind == "Identity":
        return source
    source = _checked(machine, module, source, call.node) if kind in WIDTHS and isinstance(source, Value) else source
    result = _apply(machine, kind, settings, source, call.node)
    return attention.after_convolution(machine, source, result, module, call) if kind == "Conv1d" else result


def _checked(machine: Machine, module: LibraryObject, source: Value, node: Node) -> Value:
    """The input of a layer with a fixed width. Before a sequence layer, sizes are too often guessed from defaults."""
    width, settings = WIDTHS[module.kind], module.attributes
    at, is_rebuilt = width.position(source.rank), "weight" in settings
    may_take_any = "Instance" in module.kind or False in map(settings.get, ("affine", "track_running_stats"))
    if at is None or is_rebuilt or may_take_any or machine.handlers or not source.has(Pass):
        return source
    due = recurrent.if_settled(as_size(_along(settings[width.setting], -1)), source.shape[at])
    callee, site = recurrent.callee_of(machine, module, node), machine.site(node)
    event = WidthCall(site, f"`{callee}`" if callee else width.noun, width, source, due, module.sites[-1])
    return source.marked(Reported(site)) if differ(source.shape[at], due) and machine.judge(event) else source


def _in_turn(machine: Machine, layers: Items, source: Obj, node: Node) -> Obj:
    """Of a long stack only a few layers were made, so the sizes that the later ones change are unknown."""
    for at, layer in enumerate(layers.items):
        result = machine.call(layer, Call(node, (source,)))
        source = result if layers.is_exact or not at else merge(source, result, looping=True)
    return source


_FORWARDS = dict.fromkeys(losses.MODULES, losses.run) | dict.fromkeys(ATTENTION, attention.run) | pretrained.FORWARDS
_FORWARDS |= {vision.KIND: vision.run, language_models.KIND: language_models.run}


def _apply(machine: Machine, kind: str, settings: Table, source: Obj, node: Node) -> Obj:
    def operate(name: str, *args: Obj) -> Obj:
        return methods.operate(machine, name, Call(node, (source, *args)), [])

    name = _OPERATIONS[kind]
    if "Linear" in kind:
        return operate("linear", Value.of_shape([as_size(settings["out_features"]), None]))
    if kind == "Embedding":
        return operate("embedding", Value.of_shape([None, as_size(settings["embedding_dim"])]))
    if kind.startswith(_SETTINGS_AS_ARGUMENTS):
        return operate(name, *(settings[each] for each in _PARAMETERS[kind]))
    if kind.startswith("Conv"):
        kernel = [as_size(_along(settings["kernel_size"], at)) for at in range(-int(kind[-2]), 0)]
        result = operate(name, Value.of_shape([as_size(settings["out_channels"]), None, *kernel]))
    elif "Pool" in kind:
        result = operate(name, settings["kernel_size"] if settings["padding"] == 0 else None)
    else:
        return operate("sigmoid" if kind == "Sigmoid" else "relu")
    return _slid(source, result, int(kind[-2]), settings) if "stride" in _PARAMETERS[kind] else result


def functional(machine: Machine, call: Call, name: str) -> Obj:
    """`F.max_pool1d` and its kind, whose output size the algebra leaves open."""
    if "pool" not in name or (kind := name.title().replace("_", "")[:-1] + "d") not in _PARAMETERS:
        return None
    parameters = {**_WINDOW, "ceil_mode": False} if kind.startswith("Max") else _PARAMETERS[kind]
    settings = construct(machine, call.given(call.args[1:]), kind, parameters).attributes
    return _apply(machine, kind, settings, call.get(0), call.node)


def _slid(source: Obj, result: Obj, spatial: int, settings: Table) -> Obj:
    """Fill in the sizes that a sliding window leaves."""
    if truth(settings.get("return_indices", False)) is not False:
        return Unknown()
    if not isinstance(source, Value) or not isinstance(result, Value) or source.rank != result.rank:
        return result
    dims = list(result.dims)
    for at in range(-spatial, 0):
        kernel, stride, padding, dilation = (_along(settings.get(each, 1), at) for each in _WINDOW)
        size = _slid_size(source.shape[at], kernel, stride or kernel, padding, dilation)
        if size is not None and truth(settings.get("ceil_mode", False)) is False:
            dims[at] = resized(dims[at], size)
    result.layout = tuple(dims)
    return result


def _along(setting: Obj, at: int) -> Obj:
    items = exact_items(setting)
    return plain(setting if items is None else items[at] if len(items) >= -at else Unknown())


def _slid_size(size: Size, kernel: Obj, stride: Obj, padding: Obj, dilation: Obj) -> Size:
    if padding == "same":
        return size
    reach = add(multiply(as_size(dilation), subtract(as_size(kernel), 1)), 1)
    room = subtract(add(size, multiply(2, 0 if padding == "valid" else as_size(padding))), reach)
    if isinstance(room, int) and isinstance(stride, int):
        return room // stride + 1 if room >= 0 and stride > 0 else None
    return add(room, 1) if stride == 1 and isinstance(kernel, int) and isinstance(padding, int | str) else None
