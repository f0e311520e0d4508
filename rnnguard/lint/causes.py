"""One mistake gives one finding, though each run over a project may see it in another way."""

from rnnguard.lint.core.conditions import Remark
from rnnguard.report.finding import Finding

ABOUT_LAYOUT = ("batch-time-swap", "scrambled-reshape", "wrong-axis", "pack-layout", "state-batch-first")


def without_symptoms(remarks: list[Remark]) -> list[Finding]:
    """Where the program itself shows a mistake in a layer's layout, a loss that lint only supposed has no say."""
    shown = [each for each in remarks if not (each.is_only_supposed or each.finding.is_advice)]
    explained = {call for each in shown if each.finding.rule in ABOUT_LAYOUT for call in each.layer_calls}
    swapped = {each.node for each in shown if each.finding.rule == "batch-time-swap"}

    def is_symptom(remark: Remark) -> bool:
        if remark.finding.rule == "no-recurrence" and remark.node in swapped:
            return True  # its single step is a batch of one
        return remark.is_only_supposed and not explained.isdisjoint(remark.layer_calls)

    return [each.finding for each in remarks if not is_symptom(each)]
