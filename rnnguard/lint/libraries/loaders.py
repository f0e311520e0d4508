"""Datasets and `DataLoader`."""

import ast
from collections.abc import Iterator

from rnnguard.algebra.axes import assert_role
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.origins import Created
from rnnguard.algebra.sizes import Formula, Size
from rnnguard.algebra.specs.loaders import SAMPLERS, Candidates, Reading, collated, gathered, shuffles
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import Parameters, construct, models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.merging import typical
from rnnguard.lint.core.objects import (
    External,
    Function,
    Items,
    Key,
    LibraryObject,
    Mapping,
    NamedFields,
    Obj,
    Table,
    Unknown,
    as_size,
    exact_items,
    is_number,
    parts_of,
    plain,
    some,
    truth,
    unwrap,
    with_fields,
)
from rnnguard.lint.core.symbols import leading_axis, new_dim, new_symbol, without_products
from rnnguard.lint.project.sites import Node
from rnnguard.lint.project.syntax import walk
from rnnguard.lint.tensors import windows

MAX_NESTING = 3

_DATA = "torch.utils.data torch.utils.data.dataloader torch.utils.data.dataset torch.utils.data.sampler"
_LOADER: Parameters = {"dataset": ..., "batch_size": 1, "shuffle": False, "sampler": None, "batch_sampler": None}
_LOADER |= {"num_workers": 0, "collate_fn": None, "pin_memory": False, "drop_last": False}


@models(_DATA, "DataLoader")
def _loader(machine: Machine, call: Call, kind: str) -> Obj:
    return construct(machine, call, kind, _LOADER)


@models(_DATA, "TensorDataset")
def _tensors(machine: Machine, call: Call, kind: str) -> Obj:
    if call.more_args:
        return Unknown()
    attributes: Table = {"tensors": call.args, "length": machine.length(call.get(0), call.node)}
    return LibraryObject(kind, attributes, machine.site(call.node))


@models(_DATA, "ConcatDataset")
def _several(machine: Machine, call: Call, kind: str) -> Obj:
    parts = machine.iterate(call.get(0, "datasets"), call.node).items
    return LibraryObject("Subset", {"dataset": typical(parts, looping=False)}, machine.site(call.node))


@models(_DATA, "Subset random_split")
def _subset(machine: Machine, call: Call, name: str) -> Obj:
    def part(length: Obj) -> LibraryObject:
        return LibraryObject(
            "Subset", {"dataset": call.get(0, "dataset"), "length": as_size(length)}, machine.site(call.node)
        )

    if name == "Subset":
        return part(machine.length(call.get(1, "indices"), call.node))
    lengths = exact_items(call.get(1, "lengths"))
    return Items(map(part, lengths)) if lengths else Unknown()


@models(f"{_DATA} torch.utils.data.distributed", " ".join(SAMPLERS))
def _sampler(machine: Machine, call: Call, kind: str) -> Obj:
    return construct(machine, call, kind, SAMPLERS[kind])


def _describe(sampler: Obj) -> tuple[str, Table]:
    return (sampler.kind, sampler.attributes) if isinstance(sampler, LibraryObject) else ("", {})


def sample(machine: Machine, dataset: LibraryObject, index: Obj, node: Node) -> Obj:
    if dataset.kind == "TensorDataset" and (held := exact_items(dataset.attributes.get("tensors"))):
        return tuple(_row(machine, each, index, node) for each in held)
    if dataset.kind == "Subset":
        machine.step()
        return machine.item(dataset.attributes.get("dataset"), index, node)
    return machine.unknown(node)


def _row(machine: Machine, tensor: Obj, index: Obj, node: Node) -> Obj:
    if isinstance(tensor, Unknown) and isinstance(index, int | Formula):
        return tensor.relative(-1)
    return machine.item(tensor, index, node)


def batches(machine: Machine, loader: LibraryObject, node: Node) -> Items:
    """Two batches, and the last one if it is known to be short."""
    settings = loader.attributes
    dataset, sampler, batcher = settings["dataset"], settings["sampler"], settings["batch_sampler"]
    if settings["batch_size"] is None and batcher is None:
        if settings["collate_fn"] is not None:
            return some()
        return machine.iterate(dataset, node) if sampler is None else _fetched(machine, dataset, sampler, node)
    size = as_size((settings if batcher is None else _describe(batcher)[1]).get("batch_size"))
    if size is None or (isinstance(size, int) and size < 1):
        size = new_symbol("batch")
    total = machine.length(dataset, node) if sampler is batcher is None else None
    sizes: list[Size] = [size, size]
    if isinstance(total, int) and isinstance(size, int) and total > 0:
        is_short = total % size and truth(settings["drop_last"]) is False
        sizes = sizes[: total // size] + ([total % size] if is_short else []) or sizes
    is_shuffled = truth(settings["shuffle"]) is True or shuffles(batcher or sampler, _describe)
    candidates: Candidates = {}
    may_sort = _may_sort(settings["collate_fn"])
    readings = [(each, Reading(machine.site(node), is_shuffled and each != 1, may_sort)) for each in sizes]
    readings = readings[:1] if machine.will_be_repeated else readings
    return some(*(_batch(machine, settings, each, reading, candidates, node) for each, reading in readings))


def _may_sort(collate: Obj) -> bool:
    if not isinstance(collate, Function):
        return collate is not None
    return any("sort" in name_of(each) for each in walk(collate.node) if isinstance(each, ast.expr))


def _fetched(machine: Machine, dataset: Obj, sampler: Obj, node: Node) -> Items:
    """Without collation, each is a whole batch if the sampler asks for many samples at once."""
    fetched, (kind, settings) = _samples(machine, dataset, sampler, node), _describe(sampler)
    reading = Reading(machine.site(node), shuffles(sampler, _describe))
    candidates: Candidates = {}
    for batch in fetched if kind == "BatchSampler" else ():
        gathered(list(_tensors_in(batch)), as_size(settings["batch_size"]), candidates, reading)
    return some(*fetched)


def _samples(machine: Machine, dataset: Obj, sampler: Obj, node: Node, count: int = 2) -> tuple[Obj, ...]:
    if machine.method_of(dataset, "__iter__", node):
        return machine.iterate(dataset, node).items[-count:] or (Unknown(),)
    return tuple(machine.item(dataset, _index(sampler), node) for _ in range(count))


def _index(sampler: Obj) -> Obj:
    """What a sampler asks the data set for. One that makes batches asks for many samples at once."""
    kind, settings = _describe(sampler)
    if kind != "BatchSampler":
        return new_symbol("index")
    rows = new_dim(as_size(settings["batch_size"]))
    return Value([rows], origin=Created.RANDINT if shuffles(sampler, _describe) else None, dtype="int64")


def _batch(machine: Machine, settings: Table, size: Size, reading: Reading, candidates: Candidates, node: Node) -> Obj:
    dataset, sampler, collate = settings["dataset"], settings["sampler"], settings["collate_fn"]
    if collate is None or (isinstance(collate, External) and collate.name.endswith(".default_collate")):
        return _collate(machine, _samples(machine, dataset, sampler, node, count=1)[0], size, node, reading)
    batch = machine.call(collate, Call(node, (Items(_samples(machine, dataset, sampler, node), size),)))
    if size != 1:
        gathered(list(_tensors_in(batch)), size, candidates, reading)
    return batch


def _tensors_in(batch: Obj) -> Iterator[Value]:
    """Of a tensor whose rank is unknown, only the rows."""
    for part in parts_of(batch):
        if isinstance(part, Unknown) and part.rows:
            yield Value([(part.rows,), new_dim()])
        elif isinstance(part, Value) and part.rank:
            yield part


@models(f"{_DATA} torch.utils.data._utils.collate", "default_collate")
def _default_collate(machine: Machine, call: Call, name: str) -> Obj:
    samples = machine.iterate(call.get(0, "batch"), call.node)
    return _collate(machine, samples.items[-1], samples.length, call.node) if samples.items else Unknown()


def _collate(machine: Machine, sample: Obj, size: Size, node: Node, reading: Reading | None = None) -> Obj:
    made: list[Value] = []
    rows = leading_axis(size)

    def stacked(part: Obj, place: tuple[Key, ...]) -> Obj:
        part = plain(unwrap(part))
        if is_number(part):
            part = Value((), dtype={int: "int64", float: "float64"}.get(type(part)))
        if isinstance(part, Value):
            made.append(Value([(rows,), *without_products(part.dims)], part.marks, None, part.dtype))
            windows.note(machine.site(node), made[-1], part)
            return made[-1]
        if len(place) < MAX_NESTING and isinstance(part, Mapping) and part.is_exact:
            return Mapping({key: stacked(value, (*place, key)) for key, value in part.entries.items()})
        if len(place) < MAX_NESTING and (items := exact_items(part)) is not None:
            parts = [stacked(each, (*place, at)) for at, each in enumerate(items)]
            return with_fields(part.fields, parts) if isinstance(part, NamedFields) else Items(parts)
        if not isinstance(part, Unknown):
            return Unknown()
        result = machine.unknown_at((machine.frame.path, node, place), node, rows=rows)
        if isinstance(result, Value):
            machine.need_rank(part, result.rank - 1, certain=False)
            made.append(result)
            windows.note(machine.site(node), result, part)
        return result

    batch = stacked(sample, ())
    if isinstance(batch, Unknown):
        batch.is_whole_batch = True
    if reading:
        assert_role(rows, reading.claim(frozenset()))
        collated(made, reading)
    return batch
