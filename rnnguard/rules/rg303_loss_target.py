"""Prediction and target disagree in shape: they broadcast, differ by an axis of size 1, or differ in count.

## Why it hurts

(batch, 1) predictions and (batch,) targets broadcast to a batch x batch matrix, so every prediction is pulled towards
every target, and the model learns their mean. `MSELoss` only warns, and a hand-written loss says nothing at all.

## Wrong

```python
gru, head = nn.GRU(3, 16, batch_first=True), nn.Linear(16, 1)
out, _ = gru(torch.randn(8, 5, 3))
((head(out[:, -1]) - torch.randn(8)) ** 2).mean().backward()
```

## Right

```python
gru, head = nn.GRU(3, 16, batch_first=True), nn.Linear(16, 1)
out, _ = gru(torch.randn(8, 5, 3))
((head(out[:, -1]).squeeze(-1) - torch.randn(8)) ** 2).mean().backward()
```

## Limits

One target for all predictions is fine, and so is broadcasting that repeats nothing, or that is spelled out
for pairwise terms with `unsqueeze` or `reduction="none"`. Plain arithmetic counts as a loss
when one side comes from a recurrent layer, the other does not, and the result reaches `backward()`.
"""

from rnnguard.algebra.axes import factors
from rnnguard.algebra.events import LossCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.sizes import Size, all_equal, any_differ, differ, equal, is_many, product, show, show_shape
from rnnguard.rules.phrases import both_sides, loss_name
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule, unless_rank_is_assumed
from rnnguard.rules.repairs import losses

RULE = Rule("RG303", "loss-target", __doc__, Mistake.SHAPE, certainty=unless_rank_is_assumed)

_WARNED_BY_TORCH = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
_BROADCASTING = (*_WARNED_BY_TORCH, "poisson_nll_loss", "kl_div")


@RULE.on(LossCall, Depth.REST)
def check(loss: LossCall) -> Diagnosis | None:
    if loss.kind == "classes":
        return None if loss.handwritten else _classes(loss)
    if loss.kind == "ctc":
        return None
    ours, theirs = loss.input.shape, loss.target.shape
    if not any_differ(ours, theirs):
        return None
    pairs = _aligned(ours, theirs)
    if any(differ(a, b) and differ(a, 1) and differ(b, 1) for a, b in pairs):
        return None if loss.handwritten else _mismatch(loss, show_shape(ours))
    if loss.handwritten:
        return _broadcast(loss, pairs) if _crosses_samples(loss, pairs) else None
    if loss.name not in _BROADCASTING:
        return _mismatch(loss, show_shape(ours))
    repeats = any((a == 1) != (b == 1) for a, b in pairs)
    # Where PyTorch does not warn about a broadcast, it may be a prior that all samples share.
    suspect = (loss.name in _WARNED_BY_TORCH and loss.is_reduced) or _crosses_samples(loss, pairs)
    return _broadcast(loss, pairs) if repeats and suspect and product(theirs) != 1 else None


def _aligned(ours: tuple[Size, ...], theirs: tuple[Size, ...]) -> list[tuple[Size, Size]]:
    rank = max(len(ours), len(theirs))
    return list(zip((1,) * (rank - len(ours)) + ours, (1,) * (rank - len(theirs)) + theirs, strict=True))


def _crosses_samples(loss: LossCall, pairs: list[tuple[Size, Size]]) -> bool:
    """The same rows on both sides, which a stray axis of size 1 has turned into each row against every other."""
    ours, theirs = factors(loss.input.dims), factors(loss.target.dims)
    if not ours or not all_equal(tuple(a.size for a in ours), tuple(b.size for b in theirs)):
        return False
    if not any(a == 1 and is_many(b) for a, b in pairs) or not any(b == 1 and is_many(a) for a, b in pairs):
        return False
    if loss.input.rank == loss.target.rank or any(axis.role is Role.FEATURE for axis in (*ours, *theirs)):
        return False  # written out on both sides, as for pairwise terms
    made = [axis.track.added_at for dim in loss.target.dims for axis in dim if axis.track.added_at]
    if any(axis.track.added_at for dim in loss.input.dims for axis in dim) or str(loss.site) in map(str, made):
        return False  # the axis of size 1 was put there for this purpose
    return ours[0].role in (Role.BATCH, Role.TIME)


def _broadcast(loss: LossCall, pairs: list[tuple[Size, Size]]) -> Diagnosis:
    result = show_shape(b if a == 1 else a for a, b in pairs)
    return Diagnosis(
        loss.site,
        f"{loss_name(loss)} broadcasts prediction and target to {result}",
        both_sides(loss),
        ("so predictions are compared with targets that are not their own",),
        _help(loss),
        "warning" if loss.handwritten else "error",
        fix=losses.without_last_axis(loss),
    )


def _mismatch(loss: LossCall, due: str) -> Diagnosis:
    message = f"{loss_name(loss)} needs a target of shape {due}, not {show_shape(loss.target.shape)}"
    return Diagnosis(loss.site, message, both_sides(loss), help=_help(loss), fix=losses.without_last_axis(loss))


def _help(loss: LossCall) -> str:
    ours, theirs = (tuple(product(axis.size for axis in dim) for dim in rows) for rows in loss.rows)
    if ours == (*theirs, 1):
        return "drop the prediction's last axis with `.squeeze(-1)`"
    if len(ours) < len(theirs) and theirs[0] == 1:
        return "a bare `.squeeze()` also drops a batch of one: name the axis, as in `.squeeze(-1)`"
    if theirs == (*ours, 1):
        return "drop the target's last axis with `.squeeze(-1)`"
    if equal(product(ours), product(theirs)):
        return f"the counts agree: reshape the target to {show_shape(ours)}, in the prediction's order"
    steps = [axis for axis in factors(loss.rows[0]) if axis.used_as is Role.TIME]
    if steps and equal(product(ours), product((*theirs, steps[0].size))):
        return "there is a prediction for every step but one target for each sequence: take the last step, or pool"
    return f"there are {show(product(ours))} predictions for {show(product(theirs))} targets: give each its own"


def _classes(loss: LossCall) -> Diagnosis | None:
    shape, target = loss.input.shape, loss.target.shape
    if not shape or loss.rejected is False:
        return None
    is_float = loss.target.dtype and "float" in loss.target.dtype
    if loss.has_soft_targets and not any_differ(shape, target):
        if is_float or not loss.target.dtype:
            return None
        help = "for one-hot targets use `.float()`; otherwise give one class index for each row"
        return Diagnosis(
            loss.site, "targets of the logits' own shape must be probabilities", both_sides(loss), help=help
        )
    due = shape[:1] + shape[2:] if len(shape) > 1 else ()
    if any_differ(due, target) and not (len(shape) == 1 and target == (1,)):
        return _mismatch(loss, show_shape(shape if loss.has_soft_targets and is_float else due))
    if loss.target.dtype not in (None, "int64", "uint8"):
        message = f"{loss_name(loss)} needs class indices as int64, not {loss.target.dtype}"
        return Diagnosis(loss.site, message, help="convert the target with `.long()`", argument=1)
    return None
