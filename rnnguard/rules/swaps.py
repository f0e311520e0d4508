"""Whether the axes taken for time and batch are the other way round. Shared by the layer and the packing rules."""

from rnnguard.algebra.axes import Axis, Dim, Layout, factors, holds, size_of, sole
from rnnguard.algebra.events import LayerCall, LossCall
from rnnguard.algebra.evidence.claims import Claim, Kind, Reach, Role, Strength
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import differ, equal
from rnnguard.algebra.values import Value
from rnnguard.report.finding import Severity
from rnnguard.rules.phrases import severity_of

FED_AGAIN = "its steps are another layer's batch, and a loop feeds the same ones again with the state carried on"


def swap_evidence(
    time: Dim, batch: Dim, stateful: bool, at_least: Strength = Strength.USAGE, scored: Layout = ()
) -> Axis | None:
    """An axis whose evidence contradicts the use of `time` as time and `batch` as the batch.

    `scored` are the axes of prediction and target, once a loss has been reached.
    """
    for axis in time:
        claim = axis.evidence(Role.BATCH, at_least)
        if claim and claim.kind is Kind.RANDOM_ROWS and not holds(scored, axis):
            continue  # a random few may as well be a set
        if claim and _is_batch_here(axis, claim, time, batch, stateful):
            return axis
    across = sole(batch)
    if across and (claim := across.evidence(Role.TIME, Strength.NAMES)):
        steps = factors([time])
        rows = steps[0].evidence(Role.BATCH) if len(steps) == 1 else None
        if rows and rows.strength is Strength.HINT and across.track.serial in rows.peers:
            return across  # an unshuffled loader's rows are not the steps, since each sample has its own
        # Only time is known. Another layer may fairly run along a second sequence, or along frequencies.
        if any(axis.track.claim and axis.track.claim.role is not Role.BATCH for axis in steps):
            return None
        if _among_peers(steps, claim) if steps else not stateful:
            return across
    return None


def severity_of_swap(axis: Axis, site: Site, beside: Dim, scored: Layout = ()) -> Severity:
    """How sure it is that `axis` is misread by the call at `site`, which takes `beside` for the other role."""
    claim = axis.track.claim
    if claim is None:
        return "warning"
    if claim.holds_anywhere and not factors([beside]) and not holds(scored, axis):
        return "advice"  # unrelated rows that are the only sequence may be a set, until each has a target
    agreeing = [each for each in axis.track.claims if each.role is claim.role and each.kind.reach is not Reach.LAYER]
    if not factors([beside]) and all(each.kind is Kind.RANDOM_ROWS for each in agreeing):
        return "advice"  # or the steps of an episode that is drawn at random
    # A helper that takes any tensor has its own words for the axes.
    own = [each for each in agreeing if each.kind is not Kind.NAMED_WHEN_READ or each.site.scope == site.scope]
    if any(each.kind.severity != "advice" for each in own) or len({each.kind for each in agreeing}) > 1:
        return severity_of(claim)
    return "advice"


def features_misplaced(layout: Layout, time: Dim) -> bool:
    """Whether a layer that ran along `time` would step through features, and take other things for its features."""
    steps, last = sole(time), sole(layout[-1])
    if not steps or not last or last.role is Role.FEATURE:
        return False
    return steps.role is Role.FEATURE or (last.role is Role.TIME and steps.role is not Role.TIME)


def scored_by(loss: LossCall) -> Layout:
    """The rows of prediction and target."""
    return (*loss.rows[0], *loss.rows[1]) if loss.target.layout is not None else loss.input.dims


def _is_batch_here(axis: Axis, claim: Claim, time: Dim, batch: Dim, stateful: bool) -> bool:
    if axis.size == 1:
        # A batch of one: every step becomes a sequence of its own, and nothing recurs.
        return not stateful and _among_peers(factors([batch]), claim) and len(batch) == 1
    if claim.holds_anywhere:
        return True
    if any(other.evidence(Role.BATCH, claim.strength) for other in batch):
        return False
    others = factors([batch])
    return (
        len(time) == 1 and bool(others) and all(_among_peers([each], claim) or _was_features(each) for each in others)
    )


def _was_features(axis: Axis) -> bool:
    """One sample's features lie inside the batch, although they are younger than its evidence."""
    return all(each.used_as is Role.FEATURE for each in (axis.piece.cut.original if axis.piece else [axis]))


def _among_peers(axes: list[Axis], claim: Claim) -> bool:
    return any(serial in claim.peers for axis in axes for serial in axis.ancestry())


def is_fed_again(call: LayerCall) -> Axis | None:
    """A decoder's loop: the layer's own output comes back along the same axis, which another layer had as its batch."""
    time, batch = call.time_and_batch
    axis = sole(time)
    if not call.padded or not axis or factors([batch]) or axis.evidence(Role.TIME):
        return None
    own = [each for each in call.padded.all(Pass) if each.layer.identity == call.layer.identity]
    is_carried = any(mark in own for _, state, _ in call.state_parts for mark in state.all(Pass))
    is_batch = any(holds([each.batch], axis) for each in call.padded.all(Pass))
    return axis if is_carried and is_batch and holds([own[-1].time], axis) else None


def may_be_swapped(call: LayerCall, state: Value) -> bool:
    """The state does not fit the batch, but would if the input were read the other way round."""
    steps = size_of(call.time_and_batch[0])
    return (
        bool(call.padded)
        and equal(state.shape[-2], steps)
        and differ(steps, call.batch_size)
        and not call.worked_before
    )
