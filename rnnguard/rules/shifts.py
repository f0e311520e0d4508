"""RG401's check of targets that were not shifted at all."""

from rnnguard.algebra.events import LossCall
from rnnguard.algebra.evidence.usage import shift_in_values
from rnnguard.algebra.marks import BothWays, OneWay, Sampled, Tokens
from rnnguard.rules.registry import Depth, Diagnosis
from rnnguard.rules.rg401_future_leak import RULE


@RULE.on(LossCall, Depth.REST)
def unshifted(loss: LossCall) -> Diagnosis | None:
    if loss.kind != "classes" or not loss.target_sample:
        return None
    # The outputs that reach the loss step by step.
    wholes: list[OneWay | BothWays] = [*loss.input.all(OneWay), *loss.input.all(BothWays)]
    for source in (whole.source for whole in wholes if whole.source.input.has(Tokens)):
        if any(shift_in_values(sample, loss.target_sample, by=0) for sample in source.input.all(Sampled)):
            return Diagnosis(
                loss.site,
                f"each step of {source.layer.name} is trained to predict the token that it has just been given",
                "the targets equal the inputs",
                (f"the inputs enter at {source.input.all(Sampled)[0].site}; a model that copies them has no loss",),
                "shift the targets by one step, as in `x = tokens[:, :-1]` and `y = tokens[:, 1:]`",
                "warning",
                layer=source.layer,
            )
    return None
