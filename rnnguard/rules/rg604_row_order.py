"""Rows were sorted or chosen as beams, and meet lengths, states or labels that were not moved with them.

## Why it hurts

Sorting a batch by length for packing moves its rows. Whatever is not moved with them, or back, then belongs to another
sample. All the sizes fit, and a model whose labels are mixed up stays at chance.

Beam search moves rows at every step. A hypothesis whose state, cache or encoder memory stays behind goes on from
another one's history, or attends to another sentence.

## Wrong

```python
gru, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 2)
data = TensorDataset(torch.randn(12, 12, 3), torch.arange(1, 13), torch.randint(2, (12,)))
for x, lengths, y in DataLoader(data, batch_size=12, shuffle=True):
    lengths, order = lengths.sort(descending=True)
    _, h = gru(pack_padded_sequence(x[order], lengths, batch_first=True))
    loss = F.cross_entropy(head(h[-1]), y)
```

## Right

```python
gru, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 2)
data = TensorDataset(torch.randn(12, 12, 3), torch.arange(1, 13), torch.randint(2, (12,)))
for x, lengths, y in DataLoader(data, batch_size=12, shuffle=True):
    _, h = gru(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    loss = F.cross_entropy(head(h[-1]), y)
```

## Limits

The batch must come from a shuffled `DataLoader` or from `torch.randperm`, and then be sorted with torch's `sort` or
`argsort`, and packed. Rows that are moved in any other way, or by two different sorts, are not followed.

Beams are checked only in a run, in the first few steps of a search that keeps its scores in a tensor and picks with
`topk`.
"""

from rnnguard.algebra.axes import Axis, factors, order_of
from rnnguard.algebra.events import LayerCall, LossCall, Metric, PackCall
from rnnguard.algebra.experiments import BeamsCrossed
from rnnguard.algebra.marks import Misaligned
from rnnguard.algebra.orders import Order, sort_between
from rnnguard.algebra.site import Site
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG604", "row-order", __doc__, Mistake.FLOW)

_NO_SORT = "or do not sort at all, and pack with `enforce_sorted=False`"


@RULE.on(PackCall, Depth.REST)
def at_packing(call: PackCall) -> Diagnosis | None:
    orders = order_of(call.time_and_batch[1]), call.order_of_lengths
    return _mismatch(call.site, "the sequences and their lengths", orders, "index both with the sort's indices")


@RULE.on(LayerCall, Depth.REST)
def at_layer(call: LayerCall) -> Diagnosis | None:
    for _, state in call.batched_states:
        orders = order_of(call.time_and_batch[1]), order_of(state.dims[-2])
        help = "sort the state too, as in `h0[:, order]`"
        if _is_for_packing(orders) and (found := _mismatch(call.site, "the input and the state", orders, help)):
            return found
    return None


@RULE.on(LossCall, Depth.REST)
@RULE.on(Metric, Depth.REST)
def at_loss(loss: LossCall) -> Diagnosis | None:
    if loss.input.has(Misaligned):
        return None  # the rows were put back along the wrong axis, which is the cause
    predicted, wanted = (_drawn(factors(rows)) for rows in loss.rows)
    if len(predicted) != 1 or len(wanted) != 1 or not _is_for_packing(orders := (predicted[0], wanted[0])):
        return None
    help = "put the results back in the first order, with `out[order.argsort()]` along the batch axis"
    if orders[1].times:
        help = "leave the targets as they came" if not orders[0].times else help
    return _mismatch(loss.site, "the predictions and the targets", orders, help, is_at_sort=True)


@RULE.on(BeamsCrossed, Depth.REST)
def in_beam_search(event: BeamsCrossed) -> Diagnosis:
    if event.is_source:
        message, label = "beams get the source of another sample", "these rows are in another order than the beams"
        fact = "scores that compete for one sample come from different sources"
        help = "expand the memory, its mask and the state alike; `repeat_interleave` keeps a sample's beams together"
    else:
        message, label = "a beam goes on from another beam's state", "its state was not moved with the hypotheses"
        fact = "one hypothesis has its score from one row's tokens, and its state from another's"
        help = "after each choice, index the state or cache by the chosen beams' parents, as in `h = h[:, parents]`"
    note = f"in the choice at {event.choice_site}, {fact}"
    return Diagnosis(
        event.site, message, label, (note,), help, related=((event.choice_site, "the beams are chosen here"),)
    )


def _drawn(axes: list[Axis]) -> list[Order]:
    return [axis.order for axis in axes if axis.order]


def _is_for_packing(orders: tuple[Order | None, Order | None]) -> bool:
    """Other sorts may rank or shuffle on purpose."""
    return any(order and order.sort and order.sort.is_for_packing for order in orders)


def _mismatch(
    site: Site, what: str, orders: tuple[Order | None, Order | None], help: str, is_at_sort: bool = False
) -> Diagnosis | None:
    if not (sort := sort_between(*orders)):
        return None
    first, second = (_state_of(order.times) for order in orders if order)
    return Diagnosis(
        sort.site if is_at_sort else site,
        f"{what} have their rows in different orders",
        "the rows are sorted here" if is_at_sort else "",
        (f"where they meet, at {site}, the first are {first} and the second {second}", f"the sort is at {sort.site}"),
        f"{help}; {_NO_SORT}",
        "warning",
        related=((site, "they meet here"),) if is_at_sort else ((sort.site, "the rows are sorted here"),),
    )


def _state_of(times: int) -> str:
    if times < 0:
        return "put through the inverse of the sort"
    return ("as they were drawn", "sorted", "put through the sort again, which does not undo it,")[min(times, 2)]
