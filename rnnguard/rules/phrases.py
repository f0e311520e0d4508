"""Wording that several rules share."""

from rnnguard.algebra.axes import Axis, Layout, show_layout
from rnnguard.algebra.events import LayerCall, LossCall, Metric
from rnnguard.algebra.evidence.claims import Claim, Role
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import show, show_shape
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value
from rnnguard.report.finding import Severity


def has_axes(value: Value | Layout) -> str:
    return f"has axes {show_layout(value.dims if isinstance(value, Value) else value)}"


def how_known(axis: Axis, claim: Claim | None = None) -> str:
    claim = claim or axis.track.claim
    subject = f"the axis of size {show(axis.size)}" if axis.size is not None else "that axis"
    if claim and (claim.role is axis.used_as or not axis.used_as):
        return f"{subject} is {_noun(claim.role)}: {claim.explain()}"
    return f"{subject} is {_noun(axis.used_as)} of the recurrent layer that it came through" if axis.used_as else ""


def evidence_for(axis: Axis) -> list[tuple[Site, str]]:
    return [(claim.site, f"this shows {_noun(claim.role)}") for claim in filter(None, [axis.track.claim])]


def _noun(role: Role) -> str:
    return "the batch" if role is Role.BATCH else f"the {role} axis"


def severity_of(claim: Claim | None) -> Severity:
    """For a finding that a layer's own use of the axis supports too."""
    return "error" if claim and claim.kind.severity == "error" else "warning"


def built(layer: Layer, how: str) -> str:
    return f"{layer.name} was built{f' at {layer.built}' if layer.built else ''} {how}"


def state_shape(call: LayerCall) -> str:
    """What to write for the state, by name and by size."""
    layer = call.layer
    names = ["hidden"] if call.is_batched is False else ["batch", "hidden"]
    sizes = [layer.state_widths[0]] if call.is_batched is False else [call.batch_size, layer.state_widths[0]]
    if not layer.is_cell:
        names.insert(0, "layers * 2" if layer.bidirectional else "layers")
        sizes.insert(0, layer.state_rows)
    return f"({', '.join(names)}) = {show_shape(sizes)}"


def resize_state(call: LayerCall) -> str:
    at = 0 if call.layer.batch_first or call.layer.is_cell else 1
    return f"size the state from the input itself, with {f'`x.size({at})`' if call.padded else '`len(lengths)`'}"


def loss_name(loss: LossCall) -> str:
    if isinstance(loss, Metric):
        return "this comparison"
    return "this loss" if loss.handwritten else f"`{loss.name}`"


def both_sides(loss: LossCall) -> str:
    return f"prediction {show_layout(loss.input.dims)}, target {show_layout(loss.target.dims)}"
