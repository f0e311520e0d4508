"""Which findings of a notebook's earlier cells still stand, when a later cell runs their layers and finds none."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from rnnguard.algebra.attention import AttentionCall
from rnnguard.algebra.events import Backward, Event, LayerCall
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.layers import Layer
from rnnguard.report.finding import Finding, identity
from rnnguard.report.settings import Settings
from rnnguard.rules.symptoms import Judgement, SymptomFilter

Layers = frozenset[Hashable]


@dataclass(frozen=True)
class _Fault:
    site: Site  # of the event
    layers: Layers  # these very objects, with their settings of that moment
    recipes: Layers  # the same for all that one line builds alike


@dataclass
class _Cell:
    ran: set[Hashable] = field(default_factory=set)
    trained: set[Hashable] = field(default_factory=set)
    faulty: set[tuple[Site, Layers]] = field(default_factory=set)  # by site and recipes, reported or not
    found: dict[Hashable, _Fault] = field(default_factory=dict)  # by the finding's identity


class NotebookSymptomFilter(SymptomFilter):
    """One for all cells."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(lambda verdict: settings.reported(verdict.finding()))
        self._cell = _Cell()
        self._earlier: dict[Finding, tuple[_Fault, bool]] = {}  # and whether its layers were trained with it

    def judge(self, event: Event, marks_are_missing: bool = False) -> Judgement:
        judgement, layers = super().judge(event, marks_are_missing), _layers_of(event)
        fault = _Fault(
            event.site,
            frozenset((each.identity, each.batch_first) for each in layers),
            frozenset((each.built or each.identity, each.batch_first) for each in layers),
        )
        if isinstance(event, LayerCall | AttentionCall):
            self._cell.ran |= fault.layers
        elif isinstance(event, Backward):
            self._cell.trained |= fault.layers
        if judgement.is_faulty:
            self._cell.faulty.add((fault.site, fault.recipes))
        for _, finding in judgement.remarks:
            self._cell.found[identity(finding)] = fault
        return judgement

    def end_cell(self, findings: Iterable[Finding]) -> list[Finding]:
        """Given a cell's own findings, the earlier ones that stand against what it ran."""
        cell, self._cell = self._cell, _Cell()
        new = {each: cell.found[identity(each)] for each in findings if identity(each) in cell.found}
        standing = []
        for finding, (fault, was_trained) in list(self._earlier.items()):
            shows = (fault.site, fault.recipes) in cell.faulty
            if not shows and not fault.layers <= cell.ran:
                continue
            is_found_again = any(each.code == finding.code and new[each].recipes & fault.recipes for each in new)
            # Evaluation cannot show that a mistake of training is gone, and the weights still hold it.
            if not is_found_again and (shows or (was_trained and not fault.layers <= cell.trained)):
                standing.append(finding)
            else:
                del self._earlier[finding]
        for finding, fault in new.items():
            if fault.layers and not finding.torch_raises:
                self._earlier[finding] = fault, fault.layers <= cell.trained
        return standing


def _layers_of(event: Event) -> list[Layer]:
    if isinstance(event, LayerCall | AttentionCall):
        return [event.layer]
    return [mark.layer for mark in event.passes()]
