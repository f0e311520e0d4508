"""RG401's check of targets that were not shifted at all."""

from rnnguard.algebra.axes import Axis, factors
from rnnguard.algebra.events import LossCall
from rnnguard.algebra.evidence.usage import shift_in_values
from rnnguard.algebra.marks import BothWays, OneWay, Pass, Pick, Sampled, Tokens
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import equal
from rnnguard.rules.registry import Depth, Diagnosis
from rnnguard.rules.rg401_future_leak import RULE


@RULE.on(LossCall, Depth.REST)
def unshifted(loss: LossCall) -> Diagnosis | None:
    if loss.kind != "classes":
        return None
    # The outputs that reach the loss step by step.
    wholes: list[OneWay | BothWays] = [*loss.input.all(OneWay), *loss.input.all(BothWays)]
    for source in (whole.source for whole in wholes if whole.source.input.has(Tokens)):
        if entrance := _entrance_of_targets(source, loss):
            return Diagnosis(
                loss.site,
                f"each step of {source.layer.name} is trained to predict the token that it has just been given",
                "the targets equal the inputs",
                (f"the inputs enter at {entrance}; a model that copies them has no loss",),
                "shift the targets by one step, as in `x = tokens[:, :-1]` and `y = tokens[:, 1:]`",
                "warning",
                layer=source.layer,
            )
    return None


def _entrance_of_targets(source: Pass, loss: LossCall) -> Site | None:
    """Where the targets went into the model, if they did: by their values, or as the very same slice."""
    if targets := loss.target_sample:
        return next((each.site for each in source.input.all(Sampled) if shift_in_values(each, targets, by=0)), None)
    lookups = source.input.all(Tokens)
    if loss.target.origin != "slice" or loss.target.has(Pick) or len(lookups) != 1 or not lookups[0].are_as_cut:
        return None
    given, wanted = ({a.track: a for a in factors(dims)} for dims in (source.layout[:-1], loss.target.dims))
    if given.keys() != wanted.keys() or not any(axis.window for axis in source.time):
        return None
    return lookups[0].site if all(_is_cut_alike(axis, wanted[track]) for track, axis in given.items()) else None


def _is_cut_alike(a: Axis, b: Axis) -> bool:
    if a.window and b.window:
        return a.window.base == b.window.base and equal(a.window.start, b.window.start) and equal(a.size, b.size)
    return not a.window and not b.window and equal(a.size, b.size)
