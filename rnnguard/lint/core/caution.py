"""Verdicts that hold for a running program, but in source would rest on what the linter had to suppose."""

from dataclasses import replace

from rnnguard.algebra.axes import factors
from rnnguard.algebra.events import Event, LayerCall, LossCall
from rnnguard.algebra.evidence.claims import Kind, Role, Strength
from rnnguard.algebra.marks import BatchHit, Pass
from rnnguard.algebra.sizes import Formula, differ
from rnnguard.algebra.values import Packed
from rnnguard.lint.core.ranks import Assumed
from rnnguard.report.finding import Finding
from rnnguard.rules import Verdict

_ABOUT_RANK = ("unbatched-input", "loss-class-axis", "loss-target", "contract-violation", "attention-mask")


def rests_on_a_guess(verdict: Verdict, event: Event) -> bool:
    rule = verdict.rule.name
    if rule == "scrambled-reshape":
        return _may_move_nothing(event)
    if rule == "input-features" and isinstance(event, LayerCall) and _has_due_rank(event):
        return False  # it is about sizes
    if rule == "state-structure" and isinstance(event, LayerCall) and event.is_batched is False:
        return any(value.has(Assumed) for value in event.values())
    return rule in (*_ABOUT_RANK, "input-features") and any(value.has(Assumed) for value in event.values())


def rated(finding: Finding, event: Event) -> Finding:
    """A run cannot follow names, windows and shifts through lists and arrays, and without them it only warns."""
    is_weak = _RESTS_ON_SOURCE.get(finding.rule) if finding.severity == "error" else None
    return replace(finding, severity="warning") if is_weak and is_weak(event) else finding


def _is_shown_only_by_a_shift(event: Event) -> bool:
    passes = event.passes()
    kinds = {claim.kind for each in passes for axis in (*each.time, *each.batch) for claim in axis.track.claims}
    return {kind for kind in kinds if kind.severity == "error"} == {Kind.SHIFTED}


def _mimics_a_weak_axis(event: Event) -> bool:
    layouts = (
        layout for value in event.values() for layout in (value.layout, *(each.layout for each in value.all(Pass)))
    )
    pieces = (axis.piece for layout in layouts for axis in factors(layout or ()) if axis.piece)
    claims = (piece.mimics.track.claim for piece in pieces if piece.mimics and not piece.mimics.used_as)
    return any(claim and claim.kind.severity != "error" and claim.kind is not Kind.LOADER for claim in claims)


_RESTS_ON_SOURCE = {"batch-time-swap": _is_shown_only_by_a_shift, "scrambled-reshape": _mimics_a_weak_axis}


def is_only_supposed(event: Event) -> bool:
    """A loss that is out of sight, with nothing else to show that what was indexed or pooled is the batch."""
    if not (isinstance(event, LossCall) and event.is_supposed):
        return False
    return not any(each.hit.evidence(Role.BATCH, Strength.NAMES) for each in event.input.all(BatchHit))


def _has_due_rank(call: LayerCall) -> bool:
    return call.input.data.rank == 2 if isinstance(call.input, Packed) else call.padded is not None


def _may_move_nothing(event: Event) -> bool:
    """With a single layer, or a decoder's single step, such a reshape mixes nothing."""
    is_assumed = any(value.has(Assumed) for value in event.values())
    cuts = {axis.piece.cut for value in event.values() for dim in value.layout or () for axis in dim if axis.piece}
    return any(
        axis.used_as is Role.LAYERS or (is_assumed and axis.used_as is Role.TIME and axis.size not in cut.sizes)
        for cut in cuts
        for axis in cut.original
        if isinstance(axis.size, Formula) and not _exceeds_one(axis.size)
    )


def _exceeds_one(size: Formula) -> bool:
    return differ(size, 1) or sum(coefficient for _, coefficient in size) > 1
