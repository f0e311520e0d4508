"""The events and marks of attention."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from rnnguard.algebra.axes import Axis, Dim, Layout
from rnnguard.algebra.events import Event
from rnnguard.algebra.history import History
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.marks import Normalised, Pick
from rnnguard.algebra.records import record
from rnnguard.algebra.sizes import Size
from rnnguard.algebra.specs.attention import ATTENTION, Attention
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Unfollowable, Value, values_in


@record
class AttentionCall(Event):
    layer: Layer
    heads: Size
    given: Mapping[str, object]  # by name, with a `Value` for each tensor
    rejected: bool | None = None  # by PyTorch; None when nothing was run
    history: History = field(default_factory=History)  # of the calls before this one
    widths: Mapping[str, Size] = field(default_factory=dict)  # that its other inputs must have

    def values(self) -> list[Value]:
        return list(values_in(*self.given.values()))

    @property
    def spec(self) -> Attention:
        return ATTENTION[self.layer.kind]

    def position_of(self, name: str) -> int | None:
        """Of an argument that is not passed by keyword."""
        at = self.spec.parameters.split().index(name)
        return at if at < len(getattr(self.site.node, "args", ())) else None

    def tensor(self, name: str) -> Value | None:
        given = self.given.get(name)
        return given if isinstance(given, Value) and given.layout is not None else None

    def sequences(self) -> dict[str, Value]:
        """The queries and keys that have a batch axis, if the layer's layout is known."""
        names = dict.fromkeys(name for inputs in self.spec.attentions for name in (inputs.query, inputs.key))
        found = {name: value for name in names if (value := self.tensor(name)) and value.rank == 3}
        return {} if self.layer.batch_first is None else found

    def time_and_batch(self, name: str) -> tuple[Dim, Dim]:
        if not (value := self.sequences().get(name)):
            raise Unfollowable
        return (value.dims[1], value.dims[0]) if self.layer.batch_first else (value.dims[0], value.dims[1])


@record
class DotProductAttention(Event):
    query: Value


@record
class Product(Event):
    """A matrix product or an attention takes in axes that a reshape has cut."""

    operands: tuple[Value, ...]


@record
class PositionsAdded(Mark):
    """The first rows of a longer table were added along one axis, as a positional encoding is."""

    axis: Axis
    across: Axis  # all its entries got the same rows
    layout: Layout
    needs_evidence: bool = False  # the rows may as well tell variables or agents apart
    lost_by = Change.UNKNOWN | Change.SELECT | Change.LAYER


@record
class SamplesNumbered(Mark):
    """The same, for a table that is called positions and an axis that is nobody's time."""

    added: PositionsAdded


@record
class Numbered(Mark):
    """Looked up from 0, 1, 2 and so on along `axis`."""

    axis: Axis
    lost_by = Change.UNKNOWN | Change.SELECT | Change.JOIN | Change.MIX | Change.LAYER


@record
class RowAdded(Event):
    """One row of a table is added all along an axis, and its index is that axis's length."""

    data: Value
    pick: Pick


@record
class TableRejected(Event):
    """PyTorch could not add a table that has its steps where the data has its samples."""

    data: Value
    table: Value


@record
class Scores(Mark):
    """A product of two batches of vectors, as of queries and keys."""

    layout: Layout
    keys: Value  # the second factor
    scrambled: Axis | None  # the steps as they were, if a reported reshape has cut the heads
    may_be_masked: bool = False
    lost_by = Change.UNKNOWN | Change.SELECT | Change.JOIN | Change.PRODUCT | Change.LAYER


@record
class Weights(Mark):
    """A softmax of such scores, that has not been scaled by another tensor since."""

    scores: Scores
    softmax: Normalised
    lost_by = Scores.lost_by | Change.MIX


@record
class NormalisedAt(Mark):
    """Where its axis stands, from the end. In self-attention, nothing else tells the keys from the queries."""

    position: int
    lost_by = Weights.lost_by | Change.PERMUTE


@record
class Weighed(Mark):
    """The result of an attention, before any further layer."""

    lost_by = Change.UNKNOWN | Change.PRODUCT | Change.LAYER


@record
class Weighing(Event):
    """Attention that is written out: a product sums values under such weights."""

    weights: Value
    summed: tuple[int, ...]  # the positions of the weights' axes, from the end


@record
class Unmasked(Mark):
    """Weighed by such scores with no mask. No experiment can tell this leak from that of the reshape."""

    steps: Axis


@record
class SeesAhead(Mark):
    """Each step along `axis` was computed from later ones too. Only the linter says so: a run tries it out."""

    axis: Axis  # as it went in
    name: str
    is_convolution: bool
