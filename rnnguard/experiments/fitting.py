"""Having a step fit into the memory that a replay may take."""

from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.experiments.feeds import Feed, feeds_of
from rnnguard.experiments.recording.slots import Skip
from rnnguard.experiments.runners import replay
from rnnguard.experiments.runners.cutting import Cutter
from rnnguard.experiments.runners.replay import Step

_MOST_ROWS = 8


def fitted(step: Step) -> Step:
    """The step itself, or the same for as many of its first rows as fit."""
    if step.holds_at_most(replay.MOST_NUMBERS):
        return step
    feeds = [feed for feed in feeds_of(step) if len(feed.slots) == 1]
    too_large = f"a replay would hold more than {replay.MOST_NUMBERS >> 18} MB at once"
    axis = _batch_axis(feeds[0]) if feeds else 0
    rows = min(feeds[0].data.shape[axis] * replay.MOST_NUMBERS // step.most_numbers, _MOST_ROWS) if feeds else 0
    for count in dict.fromkeys((rows, 2) if rows > 1 else ()):  # not all of the memory shrinks with the rows
        try:
            cut = Cutter(step, {feed.call.first: axis for feed in feeds}, count).cut()
        except Skip as reason:
            raise Skip(f"{too_large}, and {reason}") from None
        if cut.most_numbers <= replay.MOST_NUMBERS:
            return cut
    raise Skip(f"{too_large}, even for two rows")


def _batch_axis(feed: Feed) -> int:
    """The first, unless something shows that the second is the batch, or that the first is time."""
    first, second, *_ = (feed.value and feed.value.layout) or ((), ())
    claims = (dim and dim[0].evidence(role, Strength.USAGE) for dim, role in ((first, Role.TIME), (second, Role.BATCH)))
    return int(any(claims))
