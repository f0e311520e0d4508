"""Whether a single row is a batch of one sequence. Its shape is also that of one step, so its values decide."""

from rnnguard.algebra.axes import factors
from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.experiments.checks.padded import paddings_of
from rnnguard.experiments.checks.targets import matches_of, targets_of
from rnnguard.experiments.feeds import Feed, feeds_of, single_rows_of
from rnnguard.experiments.replayer import Replayer


def feeds_and_candidates(replayer: Replayer) -> tuple[list[Feed], list[Feed]]:
    """The candidates include the feeds. A single row that shows nothing in this step may do so in a later one."""
    feeds = feeds_of(replayer.step)
    if feeds or all(score.target is None for score in replayer.scores):
        return feeds, feeds
    rows = single_rows_of(replayer.step)
    return _sequences_among(rows, replayer) if rows else [], rows


def _sequences_among(rows: list[Feed], replayer: Replayer) -> list[Feed]:
    """Those whose targets lie further along them, and those that are padded."""
    matches = (match for targets in targets_of(replayer, rows) for match in matches_of(targets))
    shifted = {match.feed for match in matches if match.shift}
    return [row for row in rows if row in shifted or (not _holds_samples(row) and any(paddings_of(row)))]


def _holds_samples(row: Feed) -> bool:
    """The last few of those can have the padding's id by chance."""
    axes = factors((row.value and row.value.layout) or ())
    return any(axis.size != 1 and axis.evidence(Role.BATCH, Strength.HINT) for axis in axes)
