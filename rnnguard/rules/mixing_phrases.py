"""What the rules say alike when an experiment has shown samples to mix."""

from rnnguard.algebra.experiments import MixingFault, SampleMixing
from rnnguard.rules.registry import Diagnosis


def mixing_diagnosis(event: SampleMixing, fault: str, help: str, label: str = "samples first mix here") -> Diagnosis:
    first, *others = event.in_output.samples
    shown = f"changing only sample {first} changed other samples' rows"
    if event.in_output.fault is MixingFault.SHARED:
        shown = f"changing only sample {first}, or only sample {others[0]}, changed the same entries"
    notes = f"{shown} of `{event.output}`", event.layout
    if not event.is_layout_known:
        help = f'if the input has time first, pass `inputs="time batch"` to see where it mixes then; if not, {help}'
    return Diagnosis(event.site, f"{event.module} {fault}", label if event.at_site else "", notes, help)
