"""Keeping count of what a watch or a guard has been able to check."""

from dataclasses import dataclass

from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.marks import Pass, Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Packed, Value
from rnnguard.report.coverage import CheckedLayer, Coverage, Skipped
from rnnguard.runtime.torch_private import compiled_graphs


class Tally:
    def __init__(self) -> None:
        self.blind_spots: dict[str, None] = {}
        self.glimpsed: dict[Site, None] = {}  # lines of training whose inputs were made while the tracer slept
        self.has_evaluated = False
        self._uses: dict[tuple[str, Site], _Use] = {}
        self._graphs_before = compiled_graphs()

    def add(self, call: LayerCall, result: Value) -> None:
        name = f"`{call.layer.callee}` ({call.layer.class_name})" if call.layer.callee else call.layer.class_name
        use = self._uses.setdefault((name, call.site), _Use())
        use.was_shown = use.is_shown or isinstance(call.input, Packed) or result.has(Reported)
        use.last = result.all(Pass)[-1]

    def coverage(self) -> Coverage:
        places = [(name, site.locate(), use) for (name, site), use in list(self._uses.items())]
        layers = tuple(CheckedLayer(place.path, place.line, name, use.is_shown) for name, place, use in places)
        reasons = list(self.blind_spots)
        if compiled_graphs() != self._graphs_before:
            reasons.append("operations inside `torch.compile` graphs; run once without it for a full check")
        skipped = [Skipped(None, reason) for reason in reasons]
        for place in (site.locate() for site in list(self.glimpsed)):
            skipped.append(Skipped(place.path, f"line {place.line} ran only in steps whose start was not traced"))
        return Coverage() | Coverage(layers, tuple(skipped))


@dataclass
class _Use:
    last: Pass | None = None  # a loss may yet show what its axes are
    was_shown: bool = False

    @property
    def is_shown(self) -> bool:
        return self.was_shown or bool(self.last and self.last.shows_layout)
