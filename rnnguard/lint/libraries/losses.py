"""Losses and `backward()`, in sight or supposed."""

from rnnguard.algebra.axes import Axis, holds
from rnnguard.algebra.events import Event, LossCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.marks import BatchHit, Pass, Reported
from rnnguard.algebra.ops import Context
from rnnguard.algebra.ops import losses as algebra
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Mapping, Native, Obj, Returned, Table, exact_items, truth
from rnnguard.lint.core.symbols import new_dim
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.tensors import methods
from rnnguard.lint.tensors.results import adopt

MODULES = {
    "CrossEntropyLoss": "cross_entropy",
    "NLLLoss": "nll_loss",
    "CTCLoss": "ctc_loss",
    "MSELoss": "mse_loss",
    "L1Loss": "l1_loss",
    "SmoothL1Loss": "smooth_l1_loss",
    "HuberLoss": "huber_loss",
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "PoissonNLLLoss": "poisson_nll_loss",
    "KLDivLoss": "kl_div",
}
_ABOUT_THE_PREDICTION = ("batch-time-swap", "scrambled-reshape", "wrong-axis", "pack-layout", "bidirectional-last-step")


@models("torch.nn", " ".join(MODULES))
def _module(machine: Machine, call: Call, kind: str) -> Obj:
    return Native(kind, call.kwargs | {"reduction": call.get(None, "reduction", "mean")}, machine.site(call.node))


def run(machine: Machine, module: Native, call: Call) -> Obj:
    options: Table = {name: value for name, value in module.attributes.items() if name in ("reduction", "reduce")}
    return _function(machine, call._replace(kwargs=call.kwargs | options), MODULES[module.kind])


@models("torch.nn.functional", " ".join(algebra.LOSSES))
def _function(machine: Machine, call: Call, name: str) -> Obj:
    kind, context = algebra.LOSSES[name], machine.context(name, call.node)
    names = ("log_probs", "targets") if kind == "ctc" else ("input", "target")
    prediction, target = call.get(0, names[0]), call.get(1, names[1])
    machine.losses += 1
    if isinstance(prediction, Returned):
        return methods.misused(machine, f"`{name}`", call.node)
    if not isinstance(prediction, Value) or (machine.is_conditional and not isinstance(target, Value)):
        return machine.unknown(call.node, prediction)
    if kind == "pointwise" and isinstance(target, Value) and target.has(Pass) and not prediction.has(Pass):
        prediction, target = target, prediction
    reduction = call.get(None, "reduction", "mean") if truth(call.get(None, "reduce", True)) else "none"
    if not isinstance(target, Value):
        faulty = suppose(machine, prediction, machine.site(call.node), name)
        result = prediction.view(()).marked(*([Reported(context.site)] if faulty else []))
        return result if reduction in ("mean", "sum") else machine.unknown(call.node, result)
    count = machine.length(call.get(2, "input_lengths"), call.node) if kind == "ctc" else None
    event = LossCall(context.site, name, kind, prediction, target, count=count, is_reduced=reduction != "none")
    if machine.is_conditional:
        machine.judge(event)  # and nothing is learnt from it
        return machine.unknown(call.node, prediction)
    result = algebra.score(context, event, event.is_reduced)
    return adopt(machine, result, call) if isinstance(reduction, str) else machine.unknown(call.node, result)


def suppose(machine: Machine, prediction: Value, site: NodeSite, name: str = "mse_loss") -> bool:
    """Judge a prediction whose targets are out of sight, taking it that there is one for each sample."""

    def judge(event: Event) -> bool:
        return machine.judge(event, lambda verdict: verdict.rule.name in _ABOUT_THE_PREDICTION)

    def is_faulty(target: Value) -> bool:
        call = LossCall(site, name, algebra.LOSSES[name], prediction, target)
        return algebra.score(Context(name, site, judge), call).has(Reported)

    if not prediction.rank or not prediction.has(Pass):
        return False
    rows = LossCall(site, name, algebra.LOSSES[name], prediction, prediction.view(())).rows[0]
    if is_faulty(Value(new_dim(size) for size in Value(rows).shape)):
        return True
    lost = (hit.hit for hit in prediction.all(BatchHit) if hit.index == -1 and not holds(prediction.dims, hit.hit))
    return any(is_faulty(Value([(Axis(axis.track, axis.size, Role.BATCH),)])) for axis in lost)


def suppose_trained(machine: Machine, result: Obj, site: NodeSite) -> None:
    """What a model returns is there to be trained on."""
    parts = [value for _, value in result.pairs] if isinstance(result, Mapping) else exact_items(result) or (result,)
    for part in parts:
        if isinstance(part, Value) and suppose(machine, part, site):
            return
