"""What an experiment on a model has shown. Like every event, these hold no tensor."""

from dataclasses import dataclass
from enum import Enum, auto

from rnnguard.algebra.events import Event
from rnnguard.algebra.specs.layers import Layer


class Fault(Enum):
    SHARED = auto()  # one entry depends on two samples
    SCATTERED = auto()  # no entry does, but a row holds parts of several samples
    REORDERED = auto()  # each sample has its row, but not the one it came in


@dataclass(frozen=True)
class Mixing:
    fault: Fault
    samples: tuple[int, ...]


@dataclass
class Influence(Event):
    """A change to the input reached a part of the output that it must not. `site` is where it first went astray."""

    module: str  # the one that ran there, as in "`encoder.gru` (GRU)"
    layer: Layer | None  # its settings, if it is recurrent
    output: str  # as in "output[0]"
    layout: str  # a sentence on the input's axes
    is_layout_known: bool


@dataclass
class SampleMixing(Influence):
    in_output: Mixing
    at_site: Fault | None  # None if no line was found to be the first


@dataclass
class FutureLeak(Influence):
    changed_from: int
    reached: int  # an earlier step
    is_located: bool
