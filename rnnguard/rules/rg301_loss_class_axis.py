"""Logits with the classes last, such as (batch, time, vocab), go into a loss that looks for them on axis 1.

## Why it hurts

`CrossEntropyLoss` and `NLLLoss` take (rows, classes) or (batch, classes, time). PyTorch rejects other layouts, unless
the sequence is as long as the vocabulary or the targets are one-hot: then it normalises over time, and says nothing.

## Wrong

```python
logits, targets = nn.Linear(16, 100)(torch.randn(4, 7, 16)), torch.randint(100, (4, 7))
loss = F.cross_entropy(logits, targets)
```

## Right

```python
logits, targets = nn.Linear(16, 100)(torch.randn(4, 7, 16)), torch.randint(100, (4, 7))
loss = F.cross_entropy(logits.flatten(0, 1), targets.flatten())
```

## Limits

Choosing a position, as in span extraction, rightly has time as its classes. The silent form is reported only when
the last axis comes from a linear layer, and the targets are indices along axis 1 by a coincidence of sizes, or
probabilities that do not add up along it.
"""

from rnnguard.algebra.axes import factors, sole
from rnnguard.algebra.events import Event, LossCall
from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.algebra.marks import AssumedRank
from rnnguard.algebra.sizes import all_equal, any_differ, differ, equal, is_many, product
from rnnguard.rules.decided import logits_are_flat
from rnnguard.rules.phrases import has_axes, how_known
from rnnguard.rules.registry import Certainty, Depth, Diagnosis, Mistake, Rule, unless_rank_is_assumed
from rnnguard.rules.repairs import losses


def _certainty(event: Event) -> Certainty:
    """An axis that is shown to be a layer's batch is there, whatever was assumed before that layer."""
    batched = [each for each in event.passes() if any(axis.is_shown_as(Role.BATCH) for axis in each.batch)]
    if batched and all(each.serial < batched[-1].serial for each in event.values()[0].all(AssumedRank)):
        return Certainty.FULL
    return unless_rank_is_assumed(event)


RULE = Rule("RG301", "loss-class-axis", __doc__, Mistake.SHAPE, certainty=_certainty, is_decided_by=logits_are_flat)


@RULE.on(LossCall, Depth.FORM, independent=True)
def check(loss: LossCall) -> Diagnosis | None:
    if loss.kind != "classes" or loss.handwritten or loss.input.rank < 3:
        return None
    shape, last, taken = loss.input.shape, sole(loss.input.dims[-1]), sole(loss.input.dims[1])
    from_linear = last is not None and last.used_as is Role.FEATURE
    known = from_linear and taken is not None and taken.role in (Role.TIME, Role.BATCH)
    target = loss.target.shape
    if loss.has_soft_targets:
        proved = False
        if not known or any_differ(shape, target) or loss.sums_to_one:
            return None
    else:
        fits_last = all_equal(target, shape[:-1]) or (from_linear and len(target) == len(shape) - 1)
        fits_last = fits_last or (len(target) == 1 and equal(target[0], product(shape[:-1])))
        proved = fits_last and (bool(loss.rejected) or any_differ(target, (shape[0], *shape[2:])))
        coincides = not differ(shape[1], shape[-1]) and (equal(shape[1], shape[-1]) or _same_rows(loss))
        if not proved and not (known and fits_last and coincides):
            return None
    if not is_many(shape[-1]) and not from_linear:
        return None
    is_declared = last and last.evidence(Role.FEATURE, Strength.DECLARED)
    flat = "targets.flatten(0, -2)" if loss.has_soft_targets else "targets.flatten()"
    return Diagnosis(
        loss.site,
        f"`{loss.name}` takes axis 1 of the logits for the classes, but they are on the last axis",
        has_axes(loss.input),
        (f"the target {has_axes(loss.target)}", how_known(taken) if taken and known else ""),
        f"move the classes with `.movedim(-1, 1)`; or flatten both, as in `logits.flatten(0, -2)` and `{flat}`",
        "error" if proved or is_declared else "warning",
        argument=0,
        fix=losses.classes_second(loss),
    )


def _same_rows(loss: LossCall) -> bool:
    """Without numbers: the target has the very axes that stand before the classes."""
    return [axis.size for axis in factors(loss.target.dims)] == [axis.size for axis in factors(loss.input.dims[:-1])]
