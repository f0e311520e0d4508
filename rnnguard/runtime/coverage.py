"""Keeping count of what a watch or a guard has been able to check."""

from dataclasses import dataclass

from rnnguard.algebra.axes import Dim, Strength
from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.marks import Pass, Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Packed, Value
from rnnguard.report.coverage import CheckedLayer, Coverage, Skipped
from rnnguard.runtime.faults import faults
from rnnguard.runtime.torch_private import compiled_graphs


@dataclass
class _Use:
    axes: Dim = ()  # of the last call: a loss may yet show what they are
    was_shown: bool = False

    @property
    def is_shown(self) -> bool:
        claims = (axis.track.claim for axis in self.axes)
        return self.was_shown or any(claim and claim.strength > Strength.HINT for claim in claims)


class Tally:
    def __init__(self) -> None:
        self.blind_spots: dict[str, None] = {}
        self._uses: dict[tuple[str, Site], _Use] = {}
        self._graphs_before = compiled_graphs()

    def add(self, call: LayerCall, result: Value) -> None:
        latest = result.all(Pass)[-1]
        name = f"`{call.layer.callee}` ({call.layer.class_name})" if call.layer.callee else call.layer.class_name
        use = self._uses.setdefault((name, call.site), _Use())
        use.was_shown = use.is_shown or isinstance(call.input, Packed) or result.has(Reported)
        use.axes = latest.time + latest.batch

    def coverage(self) -> Coverage:
        places = [(name, site.locate(), use) for (name, site), use in list(self._uses.items())]
        layers = tuple(CheckedLayer(place.path, place.line, name, use.is_shown) for name, place, use in places)
        reasons = list(self.blind_spots)
        if compiled_graphs() != self._graphs_before:
            reasons.append("operations inside `torch.compile` graphs; run once without it for a full check")
        reasons += [f"some calls, after a fault in rnnguard: {fault}" for fault in faults]
        return Coverage() | Coverage(layers, tuple(Skipped(None, reason) for reason in reasons))
