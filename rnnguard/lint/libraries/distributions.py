"""`torch.distributions`: a log-probability is a loss written by hand."""

from rnnguard.algebra.marks import Change
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Instance, Method, Obj
from rnnguard.lint.tensors import methods

_MODULES = "torch.distributions torch.distributions.normal torch.distributions.categorical"


@models(_MODULES, "Normal Laplace Bernoulli Poisson Categorical")
def _distribution(machine: Machine, call: Call, kind: str) -> Obj:
    given = [*call.args, *(call.kwargs[name] for name in ("loc", "rate", "probs", "logits") if name in call.kwargs)]
    if not given or not isinstance(entries := given[0], Value):
        return machine.unknown(call.node)
    if kind == "Categorical":
        entries = methods.operate(machine, "sum", Call(call.node, (entries, -1)))
    elif isinstance(scale := call.get(1, "scale", None), Value):
        entries = methods.operate(machine, "add", Call(call.node, (entries, scale)))
    return Instance(
        None, {name: Method(_method, entries, name) for name in ("log_prob", "entropy", "sample", "rsample")}
    )


def _method(machine: Machine, call: Call, name: str) -> Obj:
    entries = call.args[0]
    if name == "log_prob":
        return methods.operate(machine, "sub", Call(call.node, (entries, call.get(1, "value"))))
    if not isinstance(entries, Value) or len(call.args) > 1 or call.kwargs:
        return machine.unknown(call.node, entries)
    return entries.view(entries.dims, Change.DETACH if name == "sample" else Change.NONE)
