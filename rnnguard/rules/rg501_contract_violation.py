"""A value breaks an annotation or an `axes()` call, and no other rule explains it.

## Why it hurts

The code was written for other shapes or another layout than it is given. With equal sizes, a plain size check passes a
transposed tensor; here the names of the axes are compared too.

## Wrong

```python
@rnnguard.contract
def last_step(out: Float[Tensor, "batch time hidden"]) -> Float[Tensor, "batch hidden"]:
    return out[-1]


last_step(torch.randn(4, 7, 16))
```

## Right

```python
@rnnguard.contract
def last_step(out: Float[Tensor, "batch time hidden"]) -> Float[Tensor, "batch hidden"]:
    return out[:, -1]


last_step(torch.randn(4, 7, 16))
```

## Limits

Only the batch and time axes are compared by meaning, and only against proof: another declaration, a shuffled loader or
padding.
"""

from rnnguard.algebra.axes import sole
from rnnguard.algebra.events import Declaration
from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.rules.phrases import has_axes, how_known
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule, unless_rank_is_assumed

RULE = Rule("RG501", "contract-violation", __doc__, Mistake.SHAPE, certainty=unless_rank_is_assumed)


@RULE.on(Declaration, Depth.FORM, independent=True)
def sizes(event: Declaration) -> Diagnosis | None:
    if event.violation is None:
        return None
    return Diagnosis(
        event.site,
        f"{event.subject} does not fit `{event.text}`",
        event.violation,
        (f"so far, {event.bound}" if event.bound else "",),
        "change the value to fit, or correct the declaration",
    )


@RULE.on(Declaration, Depth.LAYOUT)
def meanings(event: Declaration) -> Diagnosis | None:
    if not event.value or len(event.roles) != event.value.rank:
        return None
    named = {role: sole(dim) for role, dim in zip(event.roles, event.value.dims, strict=True)}
    time, batch = named.get(Role.TIME), named.get(Role.BATCH)
    claim = time and time.evidence(Role.BATCH, Strength.STRUCTURE)
    if not time or not claim:
        return None
    # A lower layer's batch may be this one's time, so it takes unrelated samples, or both axes exchanged.
    exchanged = batch and batch.evidence(Role.TIME, Strength.STRUCTURE) and batch.track.serial in claim.peers
    if not claim.holds_anywhere and not exchanged:
        return None
    return Diagnosis(
        event.site,
        f"{event.subject} is declared as `{event.text}`, but has the batch where time should be",
        has_axes(event.value),
        (how_known(time._replace(used_as=None)),),
        "transpose the value, or correct the declaration",
    )
