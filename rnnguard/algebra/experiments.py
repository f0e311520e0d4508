"""What an experiment on a model has shown. Like every event, these hold no tensor."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from rnnguard.algebra.events import Event
from rnnguard.algebra.records import record
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value
from rnnguard.report.picture import Picture

Drawing = Callable[[], Picture | None]


@record
class Measured(Event):
    """What an experiment showed. Its picture takes further runs, so it is measured only for a finding."""

    draw: Drawing | None = field(default=None, kw_only=True)


class MixingFault(Enum):
    SHARED = auto()  # one entry depends on two samples
    SCATTERED = auto()  # no entry does, but a row holds parts of several samples
    REORDERED = auto()  # each sample has its row, but not the one it came in


@dataclass(frozen=True)
class Mixing:
    fault: MixingFault
    samples: tuple[int, ...]


@record
class Influence(Measured):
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
class SegmentsMet(Influence):
    culprit: Culprit | None  # None if no line was found to be the first
    sample: int
    changed: tuple[int, int]  # a segment's first and last step
    other: tuple[int, int]
    step: int | None  # the other's first that moved, if the output has steps


@dataclass(frozen=True)
class Parting:
    """The first call of another way to run a model that makes numbers which the model does not."""

    site: Site
    module: str | None
    weight: str | None  # the first whose result differs
    whole_site: Site | None  # where the model applies it


@record
class OutputsDiffer(Event):
    """`same_as` does not give what the model gives."""

    parting: Parting | None
    output: str
    step: int | None  # the first that differs, if the output has steps
    differing: int
    steps: int
    distance: float
    typical: float


@record
class ReplayEvent(Measured):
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
    POSITIONS = auto()  # the same, because they are counted from the padding's start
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
class AnswerGiven(ReplayEvent):
    """A forecast's first targets are steps of its input, and the predictions depend on them."""

    input_site: Site
    step: int  # of the input, which is the first target
    steps: int
    excuse: str | None


@record
class StepSkipped(ReplayEvent):
    """The prediction of each token sees the token before last, and not the last."""

    step: int
    is_in_targets: bool  # if not, they are one step ahead, and the model holds its input back


class Unread(Enum):
    ALL = auto()
    BUT_THE_FIRST = auto()
    BUT_THE_LAST = auto()
    LATER_HALF = auto()


@record
class StepsUnread(ReplayEvent):
    """`site` is the index that drops whatever was computed from them."""

    which: Unread
    unread: int
    steps: int
    input_site: Site


@record
class WeightDead(ReplayEvent):
    """`site` is the call past which the weights have no influence."""

    layer: str  # as in "layer 1 of `LSTM`"
    layer_site: Site
    steps: int


@record
class SamplesMet(ReplayEvent):
    is_loop: bool  # if not, it is attention
    evidence: str  # for the batch axis


@record
class StepsDiffer(Event):
    """Generation gave a prediction that the whole-sequence pass does not. `site` is where the two part."""

    culprit: Culprit
    weight: Culprit  # the first call with a weight whose result differs
    weight_site: Site
    whole_site: Site  # the whole pass's counterpart of `site`
    step: int
    distance: float  # as a share of the prediction's length
    is_causal: bool  # the culprit was given `is_causal=True`
    loss: Value | None = field(default=None, kw_only=True)


@record
class BeamsCrossed(Event):
    """One hypothesis of a beam search was computed from two rows that differ."""

    culprit: Culprit
    choice_site: Site  # of the `topk`
    is_source: bool  # they are rows of the source; if not, of the tokens that were fed back
    loss: Value | None = field(default=None, kw_only=True)
