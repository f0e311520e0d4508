"""Datasets and `DataLoader`."""

from rnnguard.algebra.axes import assert_role
from rnnguard.algebra.evidence.given import collated, loader_claim
from rnnguard.algebra.sizes import Formula, Size
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import Parameters, construct, models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import (
    MISSING,
    External,
    Items,
    Key,
    Mapping,
    Native,
    Obj,
    Row,
    Table,
    Unknown,
    as_size,
    exact_items,
    is_number,
    plain,
    row,
    some,
    truth,
    unwrap,
)
from rnnguard.lint.core.symbols import leading_axis, new_symbol, without_products
from rnnguard.lint.project.sites import Node

MAX_NESTING = 3

_DATA = "torch.utils.data torch.utils.data.dataloader torch.utils.data.dataset torch.utils.data.sampler"
_LOADER: Parameters = {"dataset": MISSING, "batch_size": 1, "shuffle": False, "sampler": None, "batch_sampler": None}
_LOADER |= {"num_workers": 0, "collate_fn": None, "pin_memory": False, "drop_last": False}


@models(_DATA, "DataLoader")
def _loader(machine: Machine, call: Call, kind: str) -> Obj:
    return construct(machine, call, kind, _LOADER)


@models(_DATA, "TensorDataset")
def _tensors(machine: Machine, call: Call, kind: str) -> Obj:
    if call.more_args:
        return Unknown()
    attributes: Table = {"tensors": call.args, "length": machine.length(call.get(0), call.node)}
    return Native(kind, attributes, machine.site(call.node))


@models(_DATA, "Subset random_split")
def _subset(machine: Machine, call: Call, name: str) -> Obj:
    def part(length: Obj) -> Native:
        return Native("Subset", {"dataset": call.get(0, "dataset"), "length": as_size(length)}, machine.site(call.node))

    if name == "Subset":
        return part(machine.length(call.get(1, "indices"), call.node))
    lengths = exact_items(call.get(1, "lengths"))
    return Items(map(part, lengths)) if lengths else Unknown()


@models(_DATA, "RandomSampler SubsetRandomSampler WeightedRandomSampler")
def _random_sampler(machine: Machine, call: Call, name: str) -> Obj:
    return Native("RandomSampler", {}, machine.site(call.node))


def sample(machine: Machine, dataset: Native, index: Obj, node: Node) -> Obj:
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


def batches(machine: Machine, loader: Native, node: Node) -> Items:
    """Two batches, and the last one if it is known to be short."""
    settings = loader.attributes
    dataset, size = settings["dataset"], as_size(settings["batch_size"])
    if settings["batch_size"] is None and settings["batch_sampler"] is None:
        return machine.iterate(dataset, node) if settings["sampler"] is settings["collate_fn"] is None else some()
    if size is None or settings["batch_sampler"] is not None or (isinstance(size, int) and size < 1):
        size = new_symbol("batch")
    total = machine.length(dataset, node) if settings["sampler"] is None else None
    sizes: list[Size] = [size, size]
    if isinstance(total, int) and isinstance(size, int) and total > 0:
        is_short = total % size and truth(settings["drop_last"]) is False
        sizes = sizes[: total // size] + ([total % size] if is_short else []) or sizes
    return some(*(_batch(machine, loader, each, node) for each in sizes))


def _batch(machine: Machine, loader: Native, size: Size, node: Node) -> Obj:
    settings = loader.attributes
    dataset, collate, sampler = settings["dataset"], settings["collate_fn"], settings["sampler"]
    if machine.method_of(dataset, "__iter__", node):
        samples = machine.iterate(dataset, node).items[-2:] or (Unknown(),)
    else:
        samples = tuple(machine.item(dataset, new_symbol("index"), node) for _ in range(2))
    if collate is not None and not (isinstance(collate, External) and collate.name.endswith(".default_collate")):
        return machine.call(collate, Call(node, (Items(samples, size),)))
    shuffled = truth(settings["shuffle"]) is True or (isinstance(sampler, Native) and sampler.kind == "RandomSampler")
    return _collate(machine, samples[-1], size, shuffled and size != 1, node)


def _collate(machine: Machine, sample: Obj, size: Size, shuffled: bool, node: Node) -> Obj:
    site, made = machine.site(node), []
    rows = leading_axis(size)

    def stacked(part: Obj, place: tuple[Key, ...]) -> Obj:
        part = plain(unwrap(part))
        if is_number(part):
            part = Value((), dtype={int: "int64", float: "float64"}.get(type(part)))
        if isinstance(part, Value):
            made.append(Value([(rows,), *without_products(part.dims)], part.marks, None, part.dtype))
            return made[-1]
        if len(place) < MAX_NESTING and isinstance(part, Mapping) and part.is_exact:
            return Mapping({key: stacked(value, (*place, key)) for key, value in part.entries.items()})
        if len(place) < MAX_NESTING and (items := exact_items(part)) is not None:
            parts = [stacked(each, (*place, at)) for at, each in enumerate(items)]
            return row(part.fields, parts) if isinstance(part, Row) else Items(parts)
        if not isinstance(part, Unknown):
            return Unknown()
        result = machine.unknown_at((machine.frame.path, node, place), node, rows=rows)
        if isinstance(result, Value):
            made.append(result)
        return result

    batch = stacked(sample, ())
    if isinstance(batch, Unknown):
        batch.is_whole_batch = True
    assert_role(rows, loader_claim(site, shuffled, frozenset()))
    collated(made, site, shuffled)
    return batch
