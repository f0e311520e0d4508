"""Predictions and targets are flattened or laid out in different orders.

## Why it hurts

Time-major logits and batch-major targets flatten to the same length, so the loss accepts them and compares almost
every prediction with another position's target. The model can only learn how frequent each target is.

## Wrong

```python
tokens = torch.randint(20, (4, 8))
x, y = tokens[:, :-1], tokens[:, 1:]
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 16), nn.Linear(16, 20)
out, _ = gru(embed(x.t()))
loss = F.cross_entropy(head(out).reshape(-1, 20), y.reshape(-1))
```

## Right

```python
tokens = torch.randint(20, (4, 8))
x, y = tokens[:, :-1], tokens[:, 1:]
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 16), nn.Linear(16, 20)
out, _ = gru(embed(x.t()))
loss = F.cross_entropy(head(out).reshape(-1, 20), y.t().reshape(-1))
```

## Limits

Both sides must be flattened in sight, with torch. With equal sizes, something must show the target's layout.
"""

from rnnguard.algebra.axes import Axis, Layout, factors, holds, sole
from rnnguard.algebra.events import LossCall, Metric
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.sizes import differ, equal, is_many, show
from rnnguard.rules.phrases import both_sides, how_known, loss_name
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule, RunMisses
from rnnguard.rules.repairs import losses

RULE = Rule("RG302", "loss-order", __doc__, Mistake.SHAPE, run_misses=RunMisses.WITH_ANY_UNKNOWN_LAYOUT)


@RULE.on(Metric, Depth.SIZES)
@RULE.on(LossCall, Depth.SIZES)
def check(loss: LossCall) -> Diagnosis | None:
    if not loss.input.has(Pass) or loss.name == "product":
        return None
    if loss.kind == "ctc":
        return _ctc(loss)
    left, right = map(_in_order, loss.rows)
    if len(left) != len(right):
        return None
    for i, a in enumerate(left):
        for j, b in enumerate(left[i + 1 :], i + 1):
            roles = {a.role, b.role}
            is_clear = Role.FEATURE not in roles or (differ(a.size, b.size) and _is_flat(loss))
            if roles & {Role.BATCH, Role.TIME} and is_clear and (witness := _exchanged(a, b, right[i], right[j])):
                return _diagnosis(loss, a, b, witness)
    return None


def _is_flat(loss: LossCall) -> bool:
    return any(len(dim) > 1 for dim in loss.rows[0])


def _in_order(dims: Layout) -> list[Axis]:
    return [inner for axis in factors(dims) for inner in axis.ragged or (axis,) if is_many(inner.size)]


def _exchanged(a: Axis, b: Axis, x: Axis, y: Axis) -> Axis | None:
    """An axis that shows the target's (x, y) to be the prediction's (b, a)."""
    if differ(a.size, y.size) or differ(b.size, x.size) or a.track is b.track or x.track is y.track:
        return None
    if differ(a.size, b.size) and equal(a.size, y.size) and equal(b.size, x.size):
        return y if y.role else x
    if a.track is x.track or b.track is y.track:
        return None
    for own, opposite, facing in ((a, y, x), (b, x, y)):
        same_role = own.role in (Role.BATCH, Role.TIME) and opposite.role is own.role and facing.role is not own.role
        if own.track is opposite.track or (same_role and a.role is not b.role and not _are_padded_alike(own, facing)):
            return opposite
    return None


def _are_padded_alike(one: Axis, other: Axis) -> bool:
    """Then they belong together, whatever a layer took one of them for."""
    first, second = one.track.claim, other.track.claim
    return bool(first and second and first.role is second.role and first.is_padding and second.is_padding)


def _diagnosis(loss: LossCall, a: Axis, b: Axis, witness: Axis) -> Diagnosis:
    first, second = (
        f"{axis.role or 'an axis'}{'' if axis.size is None else f' ({show(axis.size)})'}" for axis in (a, b)
    )
    packed = any(axis.ragged for dim in loss.input.dims for axis in dim)
    return Diagnosis(
        loss.site,
        f"{loss_name(loss)} pairs predictions and targets that are in different orders",
        both_sides(loss),
        (
            f"the predictions run through {first} and then {second}; the targets, the other way round",
            how_known(witness),
        ),
        "put the targets in the same order: pack them too and take `.data`, or transpose them before masking"
        if packed
        else "transpose one side before flattening it, as in `targets.transpose(0, 1).reshape(-1)`",
        fix=losses.target_in_the_other_order(loss),
    )


def _ctc(loss: LossCall) -> Diagnosis | None:
    if loss.input.rank != 3:
        return None
    first, second = (sole(dim) for dim in loss.input.dims[:2])
    if not first or first.used_as is not Role.BATCH or holds(loss.input.dims[1:], first):
        return None
    counted = second is not None and differ(loss.count, second.size) and equal(loss.count, first.size)
    if not counted and not first.evidence(Role.BATCH):
        return None
    return Diagnosis(
        loss.site,
        "`ctc_loss` is given the batch first, but it always expects (time, batch, classes)",
        both_sides(loss),
        (how_known(first),),
        "transpose the log-probabilities with `.transpose(0, 1)`",
        argument=0,
        fix=losses.time_first(loss),
    )
