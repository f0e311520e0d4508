"""Which mistake can show as which finding. Where it cannot, neither hides the other, nor holds up its repair.

The arguments are the codes of rules, and the answers follow from what each `Rule` says of itself.
"""

from functools import cache

from rnnguard.rules.registry import RULES, Mistake


@cache
def may_cause(mistake: str, finding: str) -> bool:
    return mistake == finding or RULES[finding].may_follow_from(RULES[mistake])


@cache
def affects_others(mistake: str) -> bool:
    """Whether it can lead to another rule's finding."""
    return any(may_cause(mistake, other) for other in RULES if other != mistake)


def repair_may_cause(mistake: str, finding: str) -> bool:
    """A repair moves axes or changes sizes. A fault of padding, masks or order that then shows was there before."""
    return RULES[finding].mistake is not Mistake.FLOW and may_cause(mistake, finding)
