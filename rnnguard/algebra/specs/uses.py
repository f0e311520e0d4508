"""What a layer call adds to the coverage: was the layout of its input known?"""

from typing import NamedTuple

from rnnguard.algebra.marks import Pass
from rnnguard.algebra.values import Value


class LayerUse(NamedTuple):
    name: str  # as in "`self.rnn` (GRU)"
    source: Pass  # a loss may yet show what its axes are
    was_shown: bool

    @property
    def is_layout_known(self) -> bool:
        return self.was_shown or self.source.shows_layout


def use_of(result: Value, was_shown: bool) -> LayerUse:
    """For the latest layer that `result` came through."""
    source = result.all(Pass)[-1]
    layer = source.layer
    name = f"{layer.name} ({layer.class_name})" if layer.callee else layer.class_name
    return LayerUse(name, source, was_shown)
