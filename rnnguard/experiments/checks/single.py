"""Whether a single row is a batch of one sequence. Its shape is also that of one step, so its values decide."""

from rnnguard.experiments.checks.padded import paddings_of
from rnnguard.experiments.checks.targets import matches_of, targets_of
from rnnguard.experiments.feeds import Feed
from rnnguard.experiments.replayer import Replayer


def sequences_among(rows: list[Feed], replayer: Replayer) -> list[Feed]:
    """Those whose targets lie further along them, and those that are padded."""
    matches = (match for targets in targets_of(replayer, rows) for match in matches_of(targets))
    shifted = {match.feed for match in matches if match.shift}
    return [row for row in rows if row in shifted or any(paddings_of(row))]
