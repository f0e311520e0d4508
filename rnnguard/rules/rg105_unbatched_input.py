"""A 2-D batch is taken as one sequence.

## Why it hurts

A recurrent layer reads a 2-D input as one unbatched sequence, (time, feature), whatever `batch_first` says. Given
(batch, window), it takes each sample for one step, and carries state from one sample into the next.

## Wrong

```python
lstm = nn.LSTM(7, 16, batch_first=True)
for x, y in DataLoader(TensorDataset(torch.randn(32, 7), torch.randn(32, 16)), batch_size=8, shuffle=True):
    out, _ = lstm(x)
    loss = F.mse_loss(out, y)
```

## Right

```python
lstm = nn.LSTM(1, 16, batch_first=True)
for x, y in DataLoader(TensorDataset(torch.randn(32, 7), torch.randn(32, 16)), batch_size=8, shuffle=True):
    out, _ = lstm(x.unsqueeze(-1))
    loss = F.mse_loss(out[:, -1], y)
```

## Limits

Unbatched input is valid, and an unshuffled loader may well cut one series into consecutive rows. The rows must be
known to be samples: shuffled and each with a target, declared, named so where they were made, or matched by a
batched state. Shuffled rows without targets may be a set, and get advice.
"""

from rnnguard.algebra.axes import Axis, Layout, factors, holds
from rnnguard.algebra.events import LayerCall, LossCall
from rnnguard.algebra.evidence.claims import Claim, Kind, Role, Strength
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import equal, show
from rnnguard.algebra.specs.layers import Layer
from rnnguard.report.finding import Severity
from rnnguard.rules.phrases import has_axes, how_known
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule, RunMisses, unless_rank_is_assumed
from rnnguard.rules.swaps import FED_AGAIN, is_fed_again, scored_by, severity_of_swap

RULE = Rule(
    "RG105",
    "unbatched-input",
    __doc__,
    Mistake.SHAPE,
    repair_order=4,
    certainty=unless_rank_is_assumed,
    run_misses=RunMisses.AT_UNKNOWN_LAYOUT,
)


@RULE.on(LayerCall, Depth.FORM)
def check(call: LayerCall) -> Diagnosis | None:
    if not call.padded or call.is_batched or call.layer.is_cell:
        return None
    dims, rows = call.padded.dims, call.padded.shape[0]
    batched = next((name for name, state, _ in call.state_parts if state.rank == 3 and equal(state.shape[1], rows)), "")
    if batched and rows != 1:
        return _diagnosis(call.site, call.layer, dims, f"{batched} is sized for a batch of {show(rows)}", "error")
    for axis in factors(dims[:1]):
        if (claim := axis.evidence(Role.BATCH, Strength.NAMES)) and _holds_samples(axis, claim, call, dims):
            return _diagnosis(call.site, call.layer, dims, how_known(axis), severity_of_swap(axis, call.site, ()))
    return _diagnosis(call.site, call.layer, dims, FED_AGAIN, "warning") if is_fed_again(call) else None


def _holds_samples(axis: Axis, claim: Claim, call: LayerCall, dims: Layout) -> bool:
    if claim.holds_anywhere:
        return True
    # A lower layer's batch, such as the words of a sentence or the frames of a clip, may be this one's sequence.
    if claim.strength is Strength.STRUCTURE or axis.used_as or call.state is not None:
        return False
    return claim.kind in (Kind.DECLARATION, Kind.NAMED_WHEN_MADE) or any(each.evidence(Role.TIME) for each in dims[1])


@RULE.on(LossCall, Depth.FORM)
def at_loss(loss: LossCall) -> Diagnosis | None:
    """Unrelated rows, each of which has a target, are samples and not a set."""
    for source in loss.input.all(Pass):
        if len(source.layout) == 2 and not source.layer.is_cell and not source.walked_at:
            for axis in factors(source.layout[:1]):
                claim = axis.evidence(Role.BATCH)
                if claim and claim.holds_anywhere and holds(scored_by(loss), axis):
                    severity = severity_of_swap(axis, source.site, (), scored_by(loss))
                    return _diagnosis(source.site, source.layer, source.layout, how_known(axis), severity)
    return None


def _diagnosis(site: Site, layer: Layer, dims: Layout, why: str, severity: Severity) -> Diagnosis:
    return Diagnosis(
        site,
        f"{layer.name} takes this batch for one sequence",
        has_axes(dims),
        (why, "a 2-D input is read as (time, feature), whatever `batch_first` says"),
        f"give it {layer.expects}: if each row is a series of values, use `.unsqueeze(-1)` and `input_size=1`; "
        f"if each row is one step, use `.unsqueeze({1 if layer.batch_first else 0})`",
        severity,
        argument=0,
        layer=layer,
    )
