"""The experiments of `verify` on one model: which input to change, and which outputs to judge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from rnnguard.algebra.experiments import Mixing, MixingFault
from rnnguard.experiments import drawing
from rnnguard.experiments.recording.slots import Skip
from rnnguard.experiments.runners.precision import hides_dynamic_scale
from rnnguard.experiments.runners.rerun import Replacement, Rerun
from rnnguard.experiments.verify.agreement import Agreement
from rnnguard.experiments.verify.blaming import blame_leak, blame_mixing
from rnnguard.experiments.verify.influence import (
    Reach,
    StepAxis,
    StepReading,
    future_leak,
    sample_mixing,
    separating_axes,
    step_axes,
    step_readings,
)
from rnnguard.experiments.verify.padding import padding_outcomes
from rnnguard.experiments.verify.perturbing import other_values
from rnnguard.experiments.verify.segments import SegmentTrial, numbered
from rnnguard.experiments.verify.subjects import Subject
from rnnguard.report.errors import UsageError
from rnnguard.report.finding import Finding
from rnnguard.report.picture import Picture
from rnnguard.rules import finding_for

_MOST_PROBES = 8
_ATTEMPTS = 3
_WHY_NO_REACTION = (
    "The model may pick one sample where it means one step, ignore its input, saturate, or return ids, not scores"
)


@dataclass(frozen=True)
class Asked:
    """The experiments besides those on samples and padding."""

    causal: bool
    same_as: Callable[..., Any] | None
    segments: Any

    @property
    def least_samples(self) -> int:
        """Generation and packed rows often come one at a time."""
        return 2 if self.same_as is None and self.segments is None else 1


class ModelTrial:
    """The experiments under one reading of the input. That on samples is made at once."""

    def __init__(
        self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], subjects: dict[int, Subject]
    ) -> None:
        self.model, self._subjects = model, subjects
        self.subject = next(iter(subjects.values()))
        self._rows = {position: subject.rows() for position, subject in subjects.items()}
        self.batch, self.time = self.subject.batch_size, self.subject.steps
        self.samples, self.starts = _spread(range(self.batch)), _spread(range(1, self.time or 0))
        self._experiment = Rerun(model, args, kwargs, self.time)
        if not self._experiment.outputs:
            raise UsageError("nothing can be verified: the model returns no tensor that is the same on every run")
        self._sample_reach: dict[str, Reach] = {}
        self._silent = set(self.samples)
        self.mixing = self._change_samples()
        self.padding_is_inert, self._skipped = False, ["other samples, because there is only one"] * (self.batch == 1)
        self.keeps_samples_apart = not self.mixing and not self._silent

    def findings(self, asked: Asked) -> Iterator[Finding]:
        """Where samples mix, so do their segments, and no other way to run the model is likely to agree."""
        __tracebackhide__ = True
        yield from self._of_samples()
        if asked.causal and (leak := self._change_steps()):
            self._require_no_hidden_scale()
            event = blame_leak(self._experiment, self.subject, *leak)
            event.draw = cache(partial(self._steps_picture, leak[0], leak[1][0]))
            yield finding_for(event)
        if asked.segments is not None:
            yield from self._change_segments(numbered(asked.segments, self.subject))
        if asked.same_as is not None:
            agreement = Agreement(self._experiment, asked.same_as, self._subjects.values(), self._readings)
            self._skipped += agreement.skipped
            if mismatch := agreement.mismatch():
                yield finding_for(mismatch)

    def _of_samples(self) -> Iterator[Finding]:
        __tracebackhide__ = True
        if self.mixing:
            self._require_no_hidden_scale()
            event = blame_mixing(self._experiment, self.subject, *self.mixing)
            event.draw = partial(
                drawing.samples_grid, self._sample_reach[self.mixing[0]], self.batch, self.subject.batch_axis
            )
            yield finding_for(event)
        elif not self._per_sample_outputs():
            raise UsageError("nothing can be verified: the model returns only single numbers, such as a loss")
        else:
            yield from self._change_padding()  # first, since a short row whose result is lost does not react
        if self._silent and not self.mixing:
            listed = ", ".join(map(str, sorted(self._silent)))
            which = "any sample" if len(self._silent) == len(self.samples) else f"sample {listed}"
            raise UsageError(f"nothing is proved: the output did not react to a change in {which}. {_WHY_NO_REACTION}")

    def unchecked(self) -> tuple[str, ...]:
        judged = self._per_sample_outputs()
        reached = [name for name in judged if any(mask.any() for mask in self._sample_reach[name].values())]
        unreached = (name for name in self._experiment.outputs if name not in reached)
        return (*self._experiment.unrepeatable, *unreached, *self._skipped)

    def has_batch_sized_output(self) -> bool:
        return any(self.batch in baseline.values.shape for baseline in self._experiment.outputs.values())

    def _require_no_hidden_scale(self) -> None:
        if hides_dynamic_scale(self.model):
            raise UsageError(
                "nothing is proved: a quantized layer takes its scale from the whole batch, and inside TorchScript "
                "that looks like a leak. Verify the model before it is scripted or traced"
            )

    def _change_samples(self) -> tuple[str, Mixing, dict[int, Replacement]] | None:
        """The first output in which samples mix, how they do, and the changes that showed it."""
        for attempt in range(_ATTEMPTS):
            others = self._other_values(attempt)
            changes = {sample: self._change(others, sample=sample) for sample in self.samples}
            self._sample_reach = self._experiment.output_reach(changes)
            for name in self._per_sample_outputs():
                mixing = sample_mixing(self._sample_reach[name], self.batch, self.time) if self.batch > 1 else None
                if mixing and not (mixing.fault is MixingFault.REORDERED and self._returns_an_order()):
                    return name, mixing, changes
                self._silent -= {sample for sample, mask in self._sample_reach[name].items() if mask.any()}
            if not self._silent:
                break
        return None

    def _change_steps(self) -> tuple[str, tuple[int, int], dict[int, Replacement]] | None:
        """The same for the future."""
        __tracebackhide__ = True
        sequences = self._per_step_outputs()
        if not sequences:
            raise UsageError(f"`causal=True` needs an output for each step, but none has an axis of {self.time} steps")
        for attempt in range(_ATTEMPTS):
            others = self._other_values(attempt)
            changes = {start: self._change(others, start=start) for start in self.starts}
            reach = self._experiment.output_reach(changes)
            for name, orientations in sequences.items():
                if leak := future_leak(reach.get(name, {}), orientations):
                    return name, leak, changes
            if any(mask.any() for name in sequences for mask in reach.get(name, {}).values()):
                return None
        raise UsageError(f"nothing is proved: the output did not react to a change in later steps. {_WHY_NO_REACTION}")

    def _steps_picture(self, output: str, start: int) -> Picture | None:
        others, columns = self._other_values(_ATTEMPTS - 1), drawing.window(self.time or 0, start)
        masks = [self._experiment.changed(output, self._change(others, start=at, stop=at + 1)) for at in columns]
        axis = self._per_step_outputs()[output][0]
        reached = [axis.reached(mask)[columns.start : columns.stop] for mask in masks if mask is not None]
        if len(reached) < len(columns):
            return None
        found = torch.stack(reached, 1)
        return drawing.steps_grid(columns, columns, found, torch.ones_like(found).tril())

    def _change_segments(self, numbers: Tensor) -> Iterator[Finding]:
        __tracebackhide__ = True
        has_reacted = False
        for name in self._per_step_outputs() or self._per_sample_outputs()[:1]:
            trial = SegmentTrial(self._experiment, self._subjects, numbers, name, self._readings(name, self.subject))
            if leak := trial.leak():
                self._require_no_hidden_scale()
                yield finding_for(leak)
            has_reacted |= trial.has_reacted
            self._skipped += [each for each in trial.skipped if each not in self._skipped]
        if not has_reacted:
            raise UsageError(
                f"nothing is proved: the output did not react to a change in a segment. {_WHY_NO_REACTION}"
            )

    def _readings(self, output: str, subject: Subject) -> list[StepReading]:
        """Where batch and time have one size, the experiment on samples has told them apart."""
        if subject.steps is None or self._experiment.is_final_state(output):
            return []
        shape, axes = self._experiment.outputs[output].values.shape, (subject.batch_axis, subject.time_axis or 0)
        reach = self._sample_reach.get(output, {})

        def keeps_rows(reading: StepReading) -> bool:
            return all(reading(mask)[sample].sum() == mask.sum() for sample, mask in reach.items())

        return list(filter(keeps_rows, step_readings(shape, self.batch, subject.steps, axes)))

    def _change_padding(self) -> list[Finding]:
        """For the first output only: a caller may well leave a final state that comes with it unused."""
        try:
            faults, self.padding_is_inert = padding_outcomes(
                self._experiment, self.subject, self._per_sample_outputs()[0]
            )
        except Skip as reason:
            self._skipped.append(f"padding, because {reason}")
            return []
        return list(map(finding_for, faults))

    def _other_values(self, attempt: int) -> dict[int, Tensor]:
        return {position: other_values(rows, self.model, attempt) for position, rows in self._rows.items()}

    def _change(
        self, others: dict[int, Tensor], sample: int | None = None, start: int | None = None, stop: int | None = None
    ) -> Replacement:
        """One whole sample of every subject, or else all samples from one step to another."""
        change = {}
        for position, subject in self._subjects.items():
            if start is None or (subject.shares_steps and subject.time_axis is not None):
                part = (slice(None) if sample is None else sample, slice(start, stop))
                rows = self._rows[position].clone()
                rows[part] = others[position][part]
                change[position] = subject.like_given(rows)
        return change

    def _per_sample_outputs(self) -> list[str]:
        """The outputs to judge. Beside one with room for a batch axis, one without is a summary of the batch."""
        shapes = {name: self._experiment.outputs[name].values.shape for name in self._sample_reach}
        names = [name for name, shape in shapes.items() if shape.numel() > 1]
        first_is_batched = names and self.batch in shapes[names[0]]
        return [name for name in names if not first_is_batched or len(shapes[name]) > 1 or self.batch in shapes[name]]

    def _returns_an_order(self) -> bool:
        """A model that sorts by length may hand back the order, for its caller to sort the targets by."""
        outputs = (baseline.values for baseline in self._experiment.outputs.values())
        rows = list(range(self.batch))
        return any(values.shape == (self.batch,) and sorted(values.tolist()) == rows for values in outputs)

    def _per_step_outputs(self) -> dict[str, list[StepAxis]]:
        """The first output with a time axis and those laid out like it; a size in another may be a coincidence."""
        sequences: dict[str, list[StepAxis]] = {}
        leading = None
        for name, reach in self._sample_reach.items():
            shape = self._experiment.outputs[name].values.shape
            reached = {sample: mask for sample, mask in reach.items() if mask.any()}
            if not reached or self._experiment.is_final_state(name):
                continue
            batch_axes = {} if self.mixing or self.batch == 1 else separating_axes(reached)
            orientations = step_axes(shape, self.batch, self.time or 0)
            kept = [
                orientation
                for orientation in orientations
                if orientation.folded_shape or orientation.axis not in batch_axes
            ]
            if kept and leading in (None, (len(shape), shape[:2])):
                leading = (len(shape), shape[:2])
                sequences[name] = kept
        return sequences


def _spread(indexes: range) -> tuple[int, ...]:
    """All of a few; of many, neighbours from the start, the middle and the end."""
    if len(indexes) <= _MOST_PROBES:
        return tuple(indexes)
    middle = len(indexes) // 2
    return (*indexes[:3], *indexes[middle - 1 : middle + 2], *indexes[-2:])
