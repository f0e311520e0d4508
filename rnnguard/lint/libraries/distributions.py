"""`torch.distributions`: a log-probability is a loss written by hand."""

from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine, bound
from rnnguard.lint.core.objects import Instance, Obj
from rnnguard.lint.tensors import methods

_MODULES = "torch.distributions torch.distributions.normal torch.distributions.categorical"


@models(_MODULES, "Normal Laplace Bernoulli Poisson Categorical")
def _distribution(machine: Machine, call: Call, kind: str) -> Obj:
    given = [*call.args, *(call.kwargs[name] for name in ("loc", "rate", "probs", "logits") if name in call.kwargs)]
    entries = given[0] if given else None
    if not isinstance(entries, Value):
        return machine.unknown(call.node)
    if kind == "Categorical":
        entries = methods.operate(machine, "sum", Call(call.node, (entries, -1)))
    elif isinstance(scale := call.get(1, "scale", None), Value):
        entries = methods.operate(machine, "add", Call(call.node, (entries, scale)))
    return Instance(
        None, {name: bound(_method, entries, name) for name in ("log_prob", "entropy", "sample", "rsample")}
    )


def _method(machine: Machine, entries: Obj, call: Call, name: str) -> Obj:
    if name == "log_prob":
        return methods.operate(machine, "sub", Call(call.node, (entries, call.get(0, "value"))))
    if not isinstance(entries, Value) or call.args or call.kwargs:
        return machine.unknown(call.node, entries)
    return entries.view(entries.dims, Change.DETACH if name == "sample" else Change.NONE)
