"""The `Trainer` of transformers, and its causal language models, which shift their labels themselves."""

from rnnguard.algebra.axes import Window
from rnnguard.algebra.events import LabelsShifted
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.records import record
from rnnguard.algebra.sizes import add, equal
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.objects import External, Instance, LibraryObject, Mapping, Obj, Table, Unknown
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.project.layer_names import CAUSAL_MODELS

KIND = "CausalLM"


@record
class _NextTokens(Mark):
    """Given to a model as `labels`, and already a step ahead of its `input_ids`."""

    cut: Window
    is_scored: bool = False  # later losses may be for heads that look further ahead
    lost_by = Change.UNKNOWN


def builds(name: str) -> bool:
    """As `transformers.GPT2LMHeadModel` and `transformers.AutoModelForCausalLM.from_pretrained` do."""
    name = name.removesuffix(".from_pretrained").removesuffix(".from_config")
    return name.startswith("transformers.") and name.endswith(CAUSAL_MODELS)


def build(machine: Machine, call: Call) -> Obj:
    machine.layer_events += 1
    return LibraryObject(KIND, {}, machine.site(call.node))


def with_labels_noted(machine: Machine, call: Call) -> Call:
    """For the call of any model that is given `labels`."""
    ids, labels = call.get(0, "input_ids"), call.kwargs["labels"]
    if "input_ids" in call.kwargs or isinstance(ids, Value):
        machine.needs_ranks = True
        machine.need_rank(ids, 2, certain=False)
        machine.need_rank(labels, 2, certain=False)
    if not (isinstance(ids, Value) and isinstance(labels, Value) and ids.rank == labels.rank == 2):
        return call
    given, wanted = ids.dims[1][0], labels.dims[1][0]
    first, second = given.window, wanted.window
    if not (first and second and first.base == second.base and equal(add(first.start, 1), second.start)):
        return call
    return call.given(call.args, call.kwargs | {"labels": labels.marked(_NextTokens(machine.site(call.node), second))})


def run(machine: Machine, module: LibraryObject, call: Call) -> Obj:
    machine.layer_events += 1
    labels = call.kwargs.get("labels")
    for each in labels.all(_NextTokens) if isinstance(labels, Value) and "shift_labels" not in call.kwargs else ():
        machine.judge(LabelsShifted(each.cut.site, each.site))
    return machine.unknown(call.node)


def before_loss(machine: Machine, target: Obj) -> None:
    """A model of the user's own may shift them or not."""
    if isinstance(target, Value):
        for each in (each for each in target.all(_NextTokens) if not each.is_scored):
            each.is_scored = True
            cuts = (axis.window for dim in target.dims for axis in dim)
            if again := next((cut for cut in cuts if cut and cut.base != each.cut.base and cut.start == 1), None):
                machine.judge(LabelsShifted(each.cut.site, again.site))


@models("transformers", "Trainer Seq2SeqTrainer")
def _trainer(machine: Machine, call: Call, name: str) -> Obj:
    return Instance(None, {"train": Method(lambda machine, training: _train(machine, call, training))})


def _train(machine: Machine, built: Call, call: Call) -> Obj:
    """It shuffles the data set, and hands each batch's entries to the model by name."""
    collate = built.get(2, "data_collator", None)
    if collate == External("transformers.default_data_collator"):
        collate = None
    settings: Table = {"batch_size": new_symbol("batch"), "shuffle": True, "collate_fn": collate}
    loader = machine.call(
        External("torch.utils.data.DataLoader"), Call(call.node, (built.get(3, "train_dataset"),), settings)
    )
    machine.default_dtypes = False
    for batch in machine.iterate(loader, call.node).items[:2]:
        if isinstance(batch, Mapping) and batch.is_exact:
            machine.call(built.get(0, "model"), Call(call.node, (), dict(batch.entries)))
    return Unknown()
