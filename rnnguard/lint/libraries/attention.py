"""torch's attention modules and its attention function."""

from rnnguard.algebra.attention import AttentionCall, SeesAhead
from rnnguard.algebra.axes import Dim, sole
from rnnguard.algebra.mark_base import Mark
from rnnguard.algebra.marks import Pass, Reported, Tokens
from rnnguard.algebra.ops.attention import attend
from rnnguard.algebra.padding import Contact, MaskApplied, MetPadding, padding_along
from rnnguard.algebra.specs.attention import ATTENTION, FUNCTION
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.specs.uses import use_of
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import construct, models
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.objects import LibraryObject, Obj, Table, Unknown, as_size, some, truth
from rnnguard.lint.libraries import recurrent
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.tensors import methods
from rnnguard.lint.tensors.attention import count, sees_ahead
from rnnguard.lint.tensors.results import adopt


@models("torch.nn torch.nn.modules torch.nn.modules.transformer torch.nn.modules.activation", " ".join(ATTENTION))
def _build(machine: Machine, call: Call, kind: str) -> Obj:
    machine.layer_events += 1
    layer = construct(machine, call, kind, dict(ATTENTION[kind].settings))
    machine.choices.note_unknown(call.node, layer.attributes)
    return layer


@models("torch.nn.Transformer", "generate_square_subsequent_mask")
def _causal_mask(machine: Machine, call: Call, name: str) -> Obj:
    return methods.operate(machine, "zeros", Call(call.node, (call.get(0, "sz"),) * 2), [])


def part(module: LibraryObject, name: str) -> Obj:
    """What a subclass's own `forward` finds in one of torch's Transformer layers or stacks."""
    settings, site = module.attributes, module.sites[-1]
    if name == "generate_square_subsequent_mask":
        return Method(lambda machine, call: _causal_mask(machine, call, name))
    if ATTENTION[module.kind].is_stack:
        inner = settings.get("encoder_layer") or settings.get("decoder_layer")
        return some(inner, inner) if name == "layers" and inner else None
    if not module.kind.endswith("Layer"):
        return None
    if name in ("self_attn", "multihead_attn"):
        shared: Table = {
            "embed_dim": settings["d_model"],
            "num_heads": settings["nhead"],
            "batch_first": settings["batch_first"],
        }
        return LibraryObject("MultiheadAttention", shared, site)
    if name in ("linear1", "linear2"):
        widths: Table = {
            "in_features": Unknown(),
            "out_features": settings["d_model"] if name == "linear2" else Unknown(),
        }
        return LibraryObject("Linear", widths, site)
    return LibraryObject("ReLU", {}, site) if name.startswith(("norm", "dropout", "activation")) else None


def _block(module: LibraryObject) -> LibraryObject | None:
    """The module that has the settings; none if parts of the user's own may do anything."""
    settings = module.attributes
    if ATTENTION[module.kind].is_stack:
        inner = settings.get("encoder_layer") or settings.get("decoder_layer")
        return inner if isinstance(inner, LibraryObject) and inner.kind in ATTENTION else None
    return None if settings.get("custom_encoder") or settings.get("custom_decoder") else module


def _event(machine: Machine, module: LibraryObject, call: Call) -> AttentionCall:
    block, parameters = _block(module), ATTENTION[module.kind].parameters.split()
    settings = block.attributes if block else {}
    names = ("embed_dim", "num_heads") if module.kind == "MultiheadAttention" else ("d_model", "nhead")
    width, heads = (as_size(settings.get(name)) for name in names)
    layer = Layer(
        module,
        module.kind,
        width,
        width,
        batch_first=truth(settings["batch_first"]) if block else None,
        built=(block or module).sites[-1],
        callee=recurrent.callee_of(machine, module, call.node),
    )
    given = {name: call.get(at, name, None) for at, name in enumerate(parameters)}
    others = (width if settings.get(name) is None else as_size(settings[name]) for name in ("kdim", "vdim"))
    widths = ATTENTION[module.kind].widths(width, *others)
    return AttentionCall(machine.site(call.node), layer, heads, given, None, machine.histories[module], widths)


def run(machine: Machine, module: LibraryObject, call: Call) -> Obj:
    machine.layer_events += 1
    event = _event(machine, module, call)
    result = attend(machine.context(module.kind, call.node), event)
    for name in dict.fromkeys(inputs.padding_mask for inputs in event.spec.attentions):
        _judge_mask(machine, event.given[name], True, name, call)
    output: Obj
    machine.histories[module].calls_at[event.site] += 1
    query = call.get(event.spec.parameters.split().index(event.spec.query), event.spec.query)
    if isinstance(query, Value):
        _count(machine, result, module.sites, call)
        output = adopt(machine, result.marked(*_unmasked(event, result)), call)
    else:
        machine.need_rank(query, 3, certain=False)
        _count(machine, result, module.sites, call, is_followed=False)
        output = query.relative() if isinstance(query, Unknown) else machine.unknown(call.node)
    return (output, machine.unknown(call.node)) if event.spec.gives_weights else output


def _judge_mask(machine: Machine, mask: object, hides: bool, name: str, call: Call) -> None:
    if isinstance(mask, Value):
        machine.judge(MaskApplied(machine.site(call.node), mask, hides, f"`{name}`"))


def _unmasked(call: AttentionCall, result: Value) -> list[Mark]:
    marks: list[Mark] = []
    sequences = call.sequences()
    for inputs in call.spec.attentions:
        if not {inputs.query, inputs.key} <= sequences.keys() or call.given[inputs.mask] is not None:
            continue
        steps, keys = call.time_and_batch(inputs.query)[0], call.time_and_batch(inputs.key)[0]
        if inputs.query == call.spec.query and not _is_other_text(sequences[inputs.query], sequences[inputs.key], keys):
            marks += _sees_ahead(result, sequences[inputs.key], steps, keys)
        if call.given[inputs.padding_mask] is None and (padded := padding_along(sequences[inputs.key], keys)):
            marks.append(MetPadding(call.site, padded, Contact.ATTENTION, call.layer.name))
    return marks


def _is_other_text(query: Value, key: Value, keys: Dim) -> bool:
    """A whole source only shares its axis with a target that was computed from it."""
    return not keys[0].window and not set(key.all(Tokens)) <= set(query.all(Tokens))


def _count(machine: Machine, result: Value, built: tuple[NodeSite, ...], call: Call, is_followed: bool = True) -> None:
    count(machine, use_of(result, result.has(Reported)), built, machine.site(call.node), is_followed)


def _sees_ahead(result: Value, key: Value, steps: Dim, keys: Dim) -> list[Mark]:
    source = result.all(Pass)[-1]
    return sees_ahead(source, source.layer.name, key, steps, keys)


@models("torch.nn.functional", FUNCTION)
def _function(machine: Machine, call: Call, name: str) -> Obj:
    machine.layer_events += 1
    query, key, value = (call.get(at, each) for at, each in enumerate(("query", "key", "value")))
    _judge_mask(machine, call.get(3, "attn_mask", None), False, "attn_mask", call)
    result = methods.operate(machine, name, Call(call.node, (query, key, value)))
    if not (isinstance(result, Value) and isinstance(query, Value) and isinstance(key, Value)):
        return result
    if not any(each.site == machine.site(call.node) for each in result.all(Pass)[-1:]):
        return result
    _count(machine, result, (), call)
    if call.get(3, "attn_mask", None) is not None or truth(call.get(5, "is_causal", False)) is not False:
        return result
    return result.marked(*_sees_ahead(result, key, query.dims[-2], key.dims[-2]))


def after_convolution(machine: Machine, source: Obj, result: Obj, module: LibraryObject, call: Call) -> Obj:
    """One that keeps the length, by padding both ends."""
    if not isinstance(source, Value) or not isinstance(result, Value) or source.rank != 3 or not source.has(Tokens):
        return result
    kernel, steps = module.attributes["kernel_size"], sole(source.dims[-1])
    is_called_itself = machine.called.get(call.node) is module  # a subclass may mask the weights
    if not steps or steps.size != result.shape[-1] or not isinstance(kernel, int) or kernel < 2 or not is_called_itself:
        return result
    return result.marked(SeesAhead(machine.site(call.node), steps, "this convolution", is_convolution=True))
