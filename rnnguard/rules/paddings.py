"""What the rules on padding say alike."""

from rnnguard.algebra.experiments import PaddingFault, PaddingReached
from rnnguard.report.finding import Severity

_UNREACTING = (PaddingFault.READ_AFTER_UNPACKING, PaddingFault.MASK_HIDES_CONTENT)


def padding_notes(event: PaddingReached) -> tuple[str, str]:
    """What the experiment showed, and how the padding is known."""
    shown = f"changing the padding moved {event.moved} of {event.scored} predictions"
    if event.fault in _UNREACTING:
        shown = f"changing all that the {event.padded_rows} padded rows hold moved nothing in this call's result"
    if event.fault is PaddingFault.AMOUNT:
        shown = f"one more step of padding moved {event.moved} of the output's {event.scored} entries"
    why = event.evidence or f"they {'start' if event.is_left else 'end'} in runs of a value that is nowhere else"
    side = "left" if event.is_left else "right"
    return shown, f"{event.padded_rows} of {event.rows} rows are padded on the {side}: {why}"


def padding_severity(event: PaddingReached) -> Severity:
    """Real data can end in a run of one value too."""
    return "warning" if event.evidence else "advice"
