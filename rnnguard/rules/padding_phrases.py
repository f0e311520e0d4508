"""What the rules on padding say alike."""

from collections.abc import Iterator, Mapping

from rnnguard.algebra.experiments import PaddingFault, PaddingReached
from rnnguard.algebra.padding import Contact, MetPadding
from rnnguard.algebra.values import Value
from rnnguard.report.finding import Severity
from rnnguard.rules.registry import Diagnosis

PACK = "pack the input, with `pack_padded_sequence(x, lengths, enforce_sorted=False)` and the layer's `batch_first`"
_UNREACTING = (PaddingFault.READ_AFTER_UNPACKING, PaddingFault.MASK_HIDES_CONTENT)


def padding_notes(event: PaddingReached) -> tuple[str, str]:
    """What the experiment showed, and how the padding is known."""
    shown = f"changing the padding moved {event.moved} of {event.scored} predictions"
    if event.fault in _UNREACTING:
        shown = f"changing all that the {event.padded_rows} padded rows hold moved nothing in this call's result"
    if event.fault is PaddingFault.AMOUNT:
        shown = f"one more step of padding moved {event.moved} of the output's {event.scored} entries"
    if event.fault is PaddingFault.POSITIONS:
        shown = (
            f"the positions that one more step of padding would give moved {event.moved} of {event.scored} predictions"
        )
    why = event.evidence or f"they {'start' if event.is_left else 'end'} in runs of a value that is nowhere else"
    side = "left" if event.is_left else "right"
    return shown, f"{event.padded_rows} of {event.rows} rows are padded on the {side}: {why}"


def padding_severity(event: PaddingReached) -> Severity:
    """Real data can end in a run of one value too."""
    return "warning" if event.evidence else "advice"


def padding_met(value: Value, words: Mapping[Contact, tuple[str, str]]) -> Iterator[Diagnosis]:
    """What the source alone shows. `words` has the message and the help for each contact that is wanted."""
    for met in value.all(MetPadding):
        if met.contact in words and not met.padded.may_be_masked:
            message, help = words[met.contact]
            note = f"short rows are padded at the end at {met.padded.site}, and no mask is applied after that"
            related = ((met.padded.site, "the padding is added here"),)
            yield Diagnosis(met.site, message.format(met.name), "", (note,), help, "warning", related=related)
