"""The input reaches the predictions: at all, or no other check could see anything, and where it is meant to."""

import torch

from rnnguard.experiments.checks.conclusion import Conclusion
from rnnguard.experiments.checks.lag import check_lag
from rnnguard.experiments.checks.targets import Match
from rnnguard.experiments.checks.unread import unread_steps
from rnnguard.experiments.feeds import Feed, noise_at
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Step


def check_reach(replayer: Replayer, feeds: list[Feed], matches: list[list[Match]], is_plain: bool) -> Conclusion:
    """A step `is_plain` if it trains, and nothing cuts a path that the model has: no gap, and no weight at zero."""
    if is_plain and (lagging := check_lag(replayer, matches)):
        return lagging
    if is_plain and not any(matches) and (unread := unread_steps(replayer, feeds)):
        return Conclusion.of("reach", unread)
    if not replayer.has_reacted:
        replayer.movement({slot: noise_at(torch.ones((), dtype=torch.bool)) for feed in feeds for slot in feed.slots})
    return Conclusion("reach", "held") if replayer.has_reacted else Conclusion.unreacting("reach")


def has_weight_at_zero(step: Step) -> bool:
    """A block's last matrix, or a gate, may start at zero. Until it is trained, nothing gets through the block."""
    weighted = (call for call in step.calls if call.has_weights and call.name != "add")
    factors = {
        slot
        for call in weighted
        for slot in call.inputs
        if slot.is_weight and (call.name == "mul" or len(slot.shape) == 2)
    }
    tensors = (slot.weight() if slot.weight else slot.constant for slot in factors)
    present = (each for each in tensors if each is not None and each.untyped_storage().nbytes())  # not sharded away
    return not all(each.any() for each in present)
