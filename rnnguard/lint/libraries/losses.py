"""Losses and `backward()`, in sight or supposed."""

from dataclasses import replace

from rnnguard.algebra.axes import Axis, holds
from rnnguard.algebra.events import Event, LossCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.marks import BatchHit, Exchanged, Normalised, Pass, Reported, SigmoidTaken
from rnnguard.algebra.ops import Context
from rnnguard.algebra.ops import losses as algebra
from rnnguard.algebra.specs.losses import LOSSES, Loss, call_of, input_of, is_reduced, prediction_of
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import LibraryObject, Obj, Returned, Table, Unknown, as_size, parts_of
from rnnguard.lint.core.symbols import new_dim
from rnnguard.lint.libraries import language_models, padding
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.tensors import methods
from rnnguard.lint.tensors.results import adopt

MODULES = {loss.module: loss for loss in LOSSES.values()}


@models("torch.nn torch.nn.modules torch.nn.modules.loss", " ".join(MODULES))
def _module(machine: Machine, call: Call, kind: str) -> Obj:
    given: Table = dict(zip(MODULES[kind].options.split(), call.args, strict=False)) | call.kwargs
    if call.more_args or call.more_kwargs:
        given.setdefault("reduction", Unknown())
    if "linear_weight" in MODULES[kind].operands and "out_features" not in given:
        given["linear_weight"] = Value([new_dim(as_size(call.get(1, "num_classes"))), new_dim()])
    return LibraryObject(kind, given, machine.site(call.node))


def run(machine: Machine, module: LibraryObject, call: Call) -> Obj:
    loss = MODULES[module.kind]
    operands = [name for name in loss.operands.split() if name != "linear_weight"]
    given = module.attributes | dict(zip(operands, call.args, strict=False)) | call.kwargs
    return _function(machine, Call(call.node, (), given), loss.name)


@models("torch.nn.functional", " ".join(LOSSES))
def _function(machine: Machine, call: Call, name: str) -> Obj:
    loss, context = LOSSES[name], machine.context(name, call.node)
    given = dict(zip(loss.parameters, call.args, strict=False)) | {str(key): each for key, each in call.kwargs.items()}
    reduced = None if call.more_kwargs else is_reduced(given)
    machine.losses += 1
    language_models.before_loss(machine, given.get(loss.sides[1]))
    if isinstance(given.get(loss.sides[0]), Returned):
        return methods.misused(machine, f"`{name}`", call.node)
    scores = {loss.sides[0]: _as_made(given.get(loss.sides[0]))}
    if operand := input_of(loss, given | scores, context.site, machine.grad):
        machine.judge(replace(operand, is_reduced=bool(reduced)))
    event = call_of(loss, given, context.site, machine.length(given.get("input_lengths"), call.node))
    if machine.is_conditional:
        if event:
            machine.judge(event)  # and nothing is learnt from it
    elif event:
        if reduced:
            padding.before_loss(event, given)
        result = algebra.score(context, event)
        return machine.unknown(call.node, result) if reduced is None else adopt(machine, result, call)
    elif prediction := _only_side(loss, given):
        faulty = suppose(machine, prediction, machine.site(call.node), name)
        result = prediction.view(()).marked(*([Reported(context.site)] if faulty else []))
        return result if reduced else machine.unknown(call.node, result)
    return machine.unknown(call.node, given.get(loss.sides[0]))


def _as_made(scores: Obj) -> Obj:
    """What was last done to a tensor can be known where its axes are not."""
    if not (isinstance(scores, Unknown) and scores.made_by):
        return scores
    (origin, site), dims = scores.made_by, (new_dim(), new_dim())
    return Value(dims, origin=origin).marked(SigmoidTaken(site), Normalised(site, dims[1][0], dims, log=False))


def _only_side(loss: Loss, given: dict[str, Obj]) -> Value | None:
    """The prediction, where the other side is unknown."""
    second = given.get(loss.sides[1])
    is_swapped = loss.kind == "pointwise" and isinstance(second, Value) and second.has(Pass)
    return second if is_swapped and isinstance(second, Value) else prediction_of(loss, given)


def suppose(machine: Machine, prediction: Value, site: NodeSite, name: str = "mse_loss") -> bool:
    """Judge a prediction whose targets are out of sight, taking it that there is one for each sample."""

    def judge(event: Event) -> bool:
        return machine.judge(event, lambda verdict: not verdict.rule.needs_targets)

    def is_faulty(target: Value) -> bool:
        call = LossCall(site, name, LOSSES[name].kind, prediction, target, is_supposed=True)
        return algebra.score(Context(name, site, judge), call).has(Reported)

    if not prediction.rank or not (prediction.has(Pass) or prediction.has(Exchanged)):
        return False
    rows = LossCall(site, name, LOSSES[name].kind, prediction, prediction.view(())).rows[0]
    if is_faulty(Value(new_dim(size) for size in Value(rows).shape)):
        return True
    lost = (hit.hit for hit in prediction.all(BatchHit) if hit.index == -1 and not holds(prediction.dims, hit.hit))
    return any(is_faulty(Value([(Axis(axis.track, axis.size, Role.BATCH),)])) for axis in lost)


def suppose_trained_on_the_way(machine: Machine, result: Obj, site: NodeSite) -> None:
    """Where a model's result has lost its axes, the last tensor that had them is judged in its place."""
    first = next((each for each in parts_of(result) if isinstance(each, Value | Unknown)), None)
    last = machine.last_followed
    if isinstance(first, Unknown) and last and not machine.is_conditional:
        machine.last_followed = None
        suppose(machine, last, site._replace(described=f"the code after {site}"))


def suppose_trained(machine: Machine, result: Obj, site: NodeSite) -> None:
    """What a model returns is there to be trained on."""
    any(suppose(machine, part, site) for part in parts_of(result) if isinstance(part, Value))
