"""torchtext's fields, data sets and iterators, as they were up to version 0.11. A field is time-first by default."""

from rnnguard.algebra.axes import Dim, assert_role, peers_of
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.padding import Padded
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.objects import (
    Instance,
    Items,
    LibraryObject,
    Mapping,
    Obj,
    Repeated,
    Table,
    Trait,
    Unknown,
    as_size,
    exact_items,
    some,
    truth,
)
from rnnguard.lint.core.symbols import new_dim


def _under(module: str, classes: str = "") -> str:
    modules = [f"torchtext.{module}", f"torchtext.legacy.{module}"]
    return " ".join(f"{each}.{name}" for each in modules for name in classes.split()) or " ".join(modules)


_DATA = _under("data")


@models(_DATA, "Field LabelField")
def _field(machine: Machine, call: Call, kind: str) -> Obj:
    if len(call.args) > 1 or call.more_kwargs or "postprocessing" in call.kwargs:
        return Unknown()
    settings: Table = {name: call.get(None, name, False) for name in ("batch_first", "include_lengths", "pad_first")}
    settings["is_target"] = kind == "LabelField" or call.get(None, "is_target", False)
    settings["sequential"] = kind == "Field" and call.get(0, "sequential", True)
    return LibraryObject("Field", settings, machine.site(call.node))


def _dataset(machine: Machine, call: Call, fields: Obj) -> LibraryObject:
    """`fields` are pairs of a name and a field; or a dict of fields, or of such pairs."""
    if isinstance(fields, Mapping):
        fields = Items(value if isinstance(value, tuple) else (key, value) for key, value in fields.pairs)
    pairs = [pair for each in machine.iterate(fields, call.node).items if len(pair := exact_items(each) or ()) == 2]
    named: Table = {name: field for name, field in pairs if isinstance(name, str)}
    dataset = LibraryObject("TextDataset", {"fields": Mapping(named)}, machine.site(call.node))
    dataset.attributes["split"] = Method(lambda *_: Repeated(dataset))
    return dataset


@models(_DATA, "Dataset TabularDataset")
def _with_fields(machine: Machine, call: Call, kind: str) -> Obj:
    return _dataset(machine, call, call.get(1 if kind == "Dataset" else 2, "fields"))


@models(_under("data", "TabularDataset"), "splits")
@models(_under("datasets", "SequenceTaggingDataset UDPOS CoNLL2000Chunking"), "splits")
def _splits(machine: Machine, call: Call, name: str) -> Obj:
    return Repeated(_dataset(machine, call, call.get(0 if "fields" not in call.kwargs else None, "fields")))


@models(_under("datasets", "IMDB SST TREC"), "splits")
def _labelled(machine: Machine, call: Call, name: str) -> Obj:
    fields: Table = {"text": call.get(0, "text_field"), "label": call.get(1, "label_field")}
    return Repeated(_dataset(machine, call, Mapping(fields)))


@models(_under("datasets", "TranslationDataset Multi30k IWSLT WMT14"), "splits")
def _translations(machine: Machine, call: Call, name: str) -> Obj:
    sides = exact_items(call.get(1, "fields")) or ()
    pairs = (side if exact_items(side) else (name, side) for name, side in zip(("src", "trg"), sides, strict=False))
    return Repeated(_dataset(machine, call, Items(pairs)))


@models(_DATA, "Iterator BucketIterator")
def _iterator(machine: Machine, call: Call, name: str) -> Obj:
    dataset = call.get(0, "dataset")
    base = dataset.traits.get(Trait.BASE) if isinstance(dataset, Instance) else dataset
    fields = base.attributes.get("fields") if isinstance(base, LibraryObject) else None
    if not isinstance(fields, Mapping):
        return machine.unknown(call.node)
    size = as_size(call.get(1, "batch_size")) if "batch_size_fn" not in call.kwargs else None
    batches = Method(lambda machine, _: some(*(_batch(fields, new_dim(size)) for _ in range(2))))
    return Instance(None, {"__iter__": batches, "dataset": dataset})


@models(_under("data", "Iterator BucketIterator"), "splits")
def _iterators(machine: Machine, call: Call, name: str) -> Obj:
    datasets = machine.iterate(call.get(0, "datasets"), call.node)
    made = [_iterator(machine, Call(call.node, (each,), call.kwargs), name) for each in datasets.items]
    return Repeated(made[0]) if isinstance(datasets, Repeated) else datasets.like(made)


def _batch(fields: Mapping, samples: Dim) -> Instance:
    known = {name: field for name, field in fields.entries.items() if isinstance(field, LibraryObject)}
    tensors: Table = {name: _tensor(field, samples) for name, field in known.items()}

    def side(is_target: bool) -> Obj:
        chosen = [tensors[name] for name, field in known.items() if field.attributes.get("is_target") is is_target]
        return chosen[0] if len(chosen) == 1 else tuple(chosen) or None

    is_whole = all(field is None or name in known for name, field in fields.entries.items())
    sides = Items([side(False), side(True)]) if is_whole else some()
    return Instance(None, tensors | {"__iter__": Method(lambda *_: sides)})


def _tensor(field: LibraryObject, samples: Dim) -> Obj:
    sequential, batch_first, with_lengths = (
        truth(field.attributes.get(name, Unknown())) for name in ("sequential", "batch_first", "include_lengths")
    )
    if sequential is False:
        return Value([samples])
    if None in (sequential, batch_first, with_lengths):
        return Unknown()
    steps = new_dim()
    for (axis,), role, what in ((samples, Role.BATCH, "examples"), (steps, Role.TIME, "tokens")):
        assert_role(axis, Claim(role, Kind.FIELD, field.sites[-1], peers_of((samples, steps)), what))
    tokens = Value([samples, steps] if batch_first else [steps, samples])
    if field.attributes.get("pad_first") is False:
        tokens = tokens.marked(Padded(field.sites[-1], steps[0], None))
    return (tokens, Value([samples], dtype="int64")) if with_lengths else tokens
