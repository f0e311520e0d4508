"""One mistake gives one finding, though each run over a project may see it in another way."""

from dataclasses import replace

from rnnguard.algebra.site import Site
from rnnguard.lint.core.conditions import Remark
from rnnguard.lint.core.machine import Machine
from rnnguard.report.finding import Finding
from rnnguard.rules import Mistake, rule_of
from rnnguard.rules.earlier_calls import TRANSPOSE

LayoutsShown = dict[Site, Site]  # where a `batch_first` is set, and a call that shows it to be right


def without_symptoms(remarks: list[Remark]) -> list[Finding]:
    """Where the program itself shows a mistake in a layer's layout, a loss that lint only supposed has no say."""
    shown = [each for each in remarks if not (each.is_only_supposed or each.finding.is_advice)]
    about_layout = (each for each in shown if rule_of(each.finding).mistake in Mistake.LAYOUT)
    explained = {call for each in about_layout for call in each.layer_calls}
    found = {(each.finding.rule, each.node) for each in shown}

    def is_symptom(remark: Remark) -> bool:
        if (rule_of(remark.finding).same_as, remark.node) in found:
            return True
        return remark.is_only_supposed and not explained.isdisjoint(remark.layer_calls)

    return [each.finding for each in remarks if not is_symptom(each)]


def layouts_shown(machine: Machine) -> LayoutsShown:
    histories = [
        *((layer.sites[-1], history) for layer, history in machine.histories.items()),
        *machine.packings.items(),
    ]
    return {site: use.site for site, history in histories if (use := history.shown_by)}


def with_layouts_kept(findings: list[Finding], shown: LayoutsShown) -> list[Finding]:
    """No edit of a `batch_first` that a later call, another layer from that line or another script relies on."""

    def weighed(finding: Finding) -> Finding:
        is_swap = rule_of(finding).mistake in Mistake.BATCH_FIRST and finding.fix
        if not is_swap or not (use := next((use for site, use in shown.items() if finding.edits(site.locate())), None)):
            return finding
        note = f"with other data, the call at {use} shows that layout to be right"
        return replace(finding, notes=(*finding.notes, note), help=TRANSPOSE, fix=None)

    return list(map(weighed, findings))
