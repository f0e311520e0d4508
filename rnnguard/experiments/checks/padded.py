"""Which steps of a batch are padding, and what shows it."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from rnnguard.algebra.evidence.claims import Claim, Kind
from rnnguard.algebra.experiments import Action
from rnnguard.experiments.feeds import Feed, Orientation
from rnnguard.experiments.recording.slots import RecordedCall
from rnnguard.experiments.replayer import Replayer

# With nothing but the values to go by, a few rows can end alike by chance, and a flag can be set from some step on.
_LEAST_LENGTHS, _LEAST_SYMBOLS, _LEAST_STEPS = 3, 3, 8


@dataclass(frozen=True)
class PaddedSteps:
    orientation: Orientation
    mask: Tensor  # (batch, time)
    is_left: bool
    fill: float | None  # None if the padded steps are alike, but hold several numbers

    @property
    def beyond_first(self) -> Tensor:
        """The step next to the content may be a start or end token that has the padding's id, and is rightly read."""
        inner = self.mask.flip(1) if self.is_left else self.mask
        inner = inner & (inner.cumsum(1) > 1)
        return inner.flip(1) if self.is_left else inner

    def is_marked_by(self, mask: Tensor) -> bool:
        """Whether a tensor marks this padding, or all but it, for any number of heads or queries and in any order."""
        steps = self.mask.shape[1]
        if mask.dim() < 2 or steps not in mask.shape or mask.is_complex() or mask.numel() % self.mask.numel():
            return False
        flags = mask == mask[(0,) * mask.dim()]
        if flags.shape[-2:].numel() == flags.numel() == steps**2 and _is_triangular(flags.reshape(steps, steps)):
            return False  # it is causal
        grids = [flags.movedim(axis, -1) for axis, size in enumerate(flags.shape) if size == steps]
        grids += [grid.select(-2, at) for grid in grids if grid.dim() > 2 for at in (0, -1)]
        own = _lines(self.mask)
        return any(own in (_lines(grid), _lines(~grid)) for grid in grids if grid.numel() <= 64 * self.mask.numel())


def _is_triangular(flags: Tensor) -> bool:
    return torch.equal(flags, torch.ones_like(flags).tril())


def _lines(grid: Tensor) -> set[bytes]:
    return set(_keys(grid.reshape(-1, grid.shape[-1])))


def _keys(rows: Tensor) -> list[bytes]:
    """Equal for equal rows. Not every device has `unique` along an axis."""
    return [
        row.tobytes()
        for row in rows.cpu()
        .reshape(-1)
        .clone(memory_format=torch.contiguous_format)
        .view(torch.uint8)
        .view(len(rows), -1)
        .numpy()
    ]


def paddings_of(feed: Feed) -> Iterator[PaddedSteps]:
    """Runs of one value at one end of the rows. A value that also turns up inside a row is real, and no padding."""
    for orientation in feed.orientations:
        for is_left in (False, True):
            rows = feed.rows(orientation).flip(1) if is_left else feed.rows(orientation)
            if rows.shape[1] < 3:
                continue
            ends = rows[(rows[:, -1] == rows[:, -2]).all(-1), -1]
            if not len(ends):
                continue
            fill = ends[(keys := _keys(ends)).index(Counter(keys).most_common(1)[0][0])]
            mask = (rows == fill).all(-1).cpu()
            number = fill[0].item() if (fill == fill[0]).all() else None
            is_declared = number is not None and number == feed.padding_id
            is_filled = len(mask.sum(1).unique()) > 1 if len(rows) > 1 else is_declared
            if (mask[:, 1:] >= mask[:, :-1]).all() and not mask[:, 0].any() and is_filled:
                yield PaddedSteps(orientation, mask.flip(1) if is_left else mask, is_left, number)


def unpacked(call: RecordedCall) -> tuple[Feed, PaddedSteps] | None:
    """Unpacking makes padding of its own, which no change to the input reaches."""
    sizes, result = call.inputs[1].constant, call.results.get(0)
    if sizes is None or result is None or len(result.shape) != 3 or len(call.args) < 4:
        return None
    orientation = Orientation(0, 1) if call.args[2] else Orientation(1, 0)
    batch, steps = result.shape[orientation.batch], result.shape[orientation.time]
    mask = torch.arange(batch, device="cpu").unsqueeze(1) >= functional.pad(sizes.cpu(), (0, steps - len(sizes)))
    feed = Feed(call, [result], torch.zeros(()).expand(result.shape), None)
    return (feed, PaddedSteps(orientation, mask, False, call.args[3])) if mask.any() else None


def tokenizer_of(feed: Feed) -> Claim | None:
    claims = [claim for dim in (feed.value and feed.value.layout) or () for axis in dim for claim in axis.track.claims]
    return next((each for each in claims if each.kind is Kind.TOKENIZER), None)


def evidence_for(padding: PaddedSteps, feed: Feed, replayer: Replayer, fills: Collection[float]) -> str | None:
    """What, besides the values, says that this is padding."""
    if feed.padding_id is not None and padding.fill == feed.padding_id:
        if (lacking := feed.call.lacks_mask) and lacking.padding_id == feed.padding_id:
            return f"the model's configuration has `pad_token_id={feed.padding_id}`"
        return f"the embedding at {feed.call.site} has `padding_idx={feed.padding_id}`"
    if claim := tokenizer_of(feed):
        return f"the tokenizer at {claim.site} made the batch"
    if padding.fill in fills:
        return f"`pad_sequence` filled with {padding.fill:g}"
    if feed.has_ids and (score := next((each for each in replayer.scores if each.ignored == padding.fill), None)):
        return f"the loss at {score.call.site} has `ignore_index={score.ignored}`"
    lengths = (~padding.mask).sum(1).sort().values
    for call in replayer.step.calls:
        for given in (slot.constant for slot in call.inputs[1:] if slot.constant is not None):
            if call.action is Action.PACK and torch.equal(given.cpu().sort().values, lengths):
                return f"the lengths given at {call.site} say so"
            if given.dtype == torch.bool and padding.is_marked_by(given):
                return f"the mask used at {call.site} marks it"
    return None


def is_beyond_chance(padding: PaddedSteps, feed: Feed) -> bool:
    content = feed.rows(padding.orientation)[~padding.mask.to(feed.data.device)]
    has_lengths = len(padding.mask.sum(1).unique()) >= _LEAST_LENGTHS and int(padding.mask.sum()) >= _LEAST_STEPS
    return has_lengths and len(set(_keys(content[:256]))) >= _LEAST_SYMBOLS
