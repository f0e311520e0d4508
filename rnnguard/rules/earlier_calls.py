"""A swap that is the fault of one call's data, and not of the layer or the packing that other calls rely on."""

from dataclasses import replace

from rnnguard.algebra.history import History, Use
from rnnguard.algebra.site import Site
from rnnguard.rules.registry import Diagnosis
from rnnguard.rules.repairs import layouts

TRANSPOSE = "transpose this call's input with `.transpose(0, 1)`, and leave `batch_first` as it is"


def blamed_on_input(found: Diagnosis, use: Use, history: History) -> Diagnosis:
    """`found` as it stands, unless an earlier call has shown the layout to be right."""
    if not (shown := history.shown_by):
        return found
    why = f"an earlier call{'' if shown.site == use.site else f', at {shown.site},'} has shown that layout to be right"
    found = replace(found, notes=(*found.notes, why))
    added_at = added_axis(use)
    if added_at is None or added_at == added_axis(shown):
        return replace(found, help=TRANSPOSE)
    return at_added_axis(found, use, added_at)


def at_added_axis(found: Diagnosis, use: Use, added_at: Site) -> Diagnosis:
    return replace(
        found,
        site=added_at,
        message=f"this adds the axis of size 1 on the wrong side, so {found.message}",
        label="",
        notes=(f"the input at {use.site} {found.label}", *found.notes),
        help="exchange `unsqueeze(0)` and `unsqueeze(1)` here, and leave `batch_first` as it is",
        argument=None,
        related=((use.site, "it is misread here"), *found.related),
        fix=layouts.added_on_the_other_side(added_at),
    )


def added_axis(use: Use) -> Site | None:
    """Where a single sequence got the axis that was meant as its batch, and is now taken for time, or the reverse."""
    places = [axis.track.added_at for dim in (use.time, use.batch) for axis in dim if axis.size == 1]
    return places[0] if len(places) == 1 else None
