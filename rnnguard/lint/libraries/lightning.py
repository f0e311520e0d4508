"""Lightning's training loop."""

from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Mapping, Obj, number
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import methods

_SOURCES = ("datamodule", "train_dataloaders", "train_dataloader")


def fit(machine: Machine, call: Call) -> None:
    """`trainer.fit(model, loader)`. A data module, or the model itself, may provide the loader."""
    model = call.get(0, "model")
    if not (step := machine.method_of(model, "training_step", call.node)):
        return
    machine.default_dtypes = False  # the trainer may convert the model
    named = (each for name, each in call.kwargs.items() if name in _SOURCES)
    source = call.get(1, default=next(named, None))
    for owner in (source, model):
        _hook(machine, owner, "prepare_data", call.node)
        _hook(machine, owner, "setup", call.node, "fit")
    loader = _hook(machine, source or model, "train_dataloader", call.node) or source
    for batch in machine.iterate(loader, call.node).items[:2]:
        result = machine.call(step, Call(call.node, (batch, number())))
        loss = result.entries.get("loss") if isinstance(result, Mapping) else result
        methods.backward(machine, Call(call.node, (loss,)))


def _hook(machine: Machine, owner: Obj, name: str, node: Node, *args: Obj) -> Obj:
    method = machine.method_of(owner, name, node)
    return method and machine.call(method, Call(node, args))
