"""What an experiment on a model has shown. Like every event, these hold no tensor."""

from dataclasses import dataclass, field
from enum import Enum, auto

from rnnguard.algebra.events import Event
from rnnguard.algebra.records import record
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value


class MixingFault(Enum):
    SHARED = auto()  # one entry depends on two samples
    SCATTERED = auto()  # no entry does, but a row holds parts of several samples
    REORDERED = auto()  # each sample has its row, but not the one it came in


@dataclass(frozen=True)
class Mixing:
    fault: MixingFault
    samples: tuple[int, ...]


@record
class Influence(Event):
    """A change to the input reached a part of the output that it must not. `site` is where it first went astray."""

    module: str  # the one that ran there, as in "`encoder.gru` (GRU)"
    layer: Layer | None  # its settings, if it is recurrent
    output: str  # as in "output[0]"
    layout: str  # a sentence on the input's axes
    is_layout_known: bool


@record
class SampleMixing(Influence):
    in_output: Mixing
    at_site: MixingFault | None  # None if no line was found to be the first


@record
class FutureLeak(Influence):
    changed_from: int
    reached: int  # an earlier step
    is_located: bool


class Action(Enum):
    """What a call is for. An experiment finds the call without this, which only says how to name the mistake."""

    LOOKUP = auto()
    RECURRENCE = auto()
    CELL = auto()
    ATTENTION = auto()
    SOFTMAX = auto()
    PRODUCT = auto()
    LINEAR = auto()
    CONVOLUTION = auto()
    SUM = auto()
    POOLING = auto()
    INDEX = auto()
    PACK = auto()
    UNPACK = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Culprit:
    action: Action
    name: str  # of the function, or of the module's class
    is_bidirectional: bool = False


@record
class ReplayEvent(Event):
    """What the replays of a training step showed. `site` is the first call that let the change through."""

    culprit: Culprit
    moved: int  # predictions
    scored: int
    loss: Value | None = field(default=None, kw_only=True)


class PaddingFault(Enum):
    READ = auto()  # a row's result is taken at a padded step
    READ_AFTER_UNPACKING = auto()  # the same, where that step holds nothing
    PACKED = auto()
    TAKEN_IN = auto()
    AMOUNT = auto()  # what it holds does not count, but how much of it there is does
    SCORED = auto()
    MASK_MISSING = auto()
    MASK_FAILS = auto()
    MASK_HIDES_CONTENT = auto()


@record
class PaddingReached(ReplayEvent):
    fault: PaddingFault
    padded_rows: int
    rows: int
    is_left: bool
    evidence: str | None  # that it is padding; None if only the values say so
    lacks_mask: str | None = None  # a library's model that was called without `attention_mask`


@record
class AnswerSeen(ReplayEvent):
    """Predictions depend on the very step of the input that is their target."""

    loss_site: Site
    step: int
    is_shifted: bool  # if not, the targets are the inputs themselves
    excuse: str | None = None  # the only way by which the answer gets through, if that may be meant


@record
class SamplesMet(ReplayEvent):
    is_loop: bool  # if not, it is attention
    evidence: str  # for the batch axis
