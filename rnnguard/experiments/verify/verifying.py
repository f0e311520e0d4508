"""`verify`: proof by experiment that a model keeps its samples apart, its future from its past, and padding out."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from rnnguard.algebra.experiments import Mixing, MixingFault
from rnnguard.experiments import drawing
from rnnguard.experiments.explain.explaining import explain_call
from rnnguard.experiments.recording.slots import Skip
from rnnguard.experiments.runners.precision import hides_dynamic_scale
from rnnguard.experiments.runners.rerun import Replacement, Rerun
from rnnguard.experiments.runners.sandbox import repairing_if_interrupted, require_module, untraced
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
from rnnguard.experiments.verify.subjects import Inputs, Subject, find_subjects
from rnnguard.report.errors import ShapeError, UsageError
from rnnguard.report.finding import Finding
from rnnguard.report.picture import Picture
from rnnguard.rules import finding_for
from rnnguard.runtime.interrupts import is_interrupt
from rnnguard.runtime.session import settings_here

_MOST_PROBES = 8
_ATTEMPTS = 3
_WHY_NO_REACTION = (
    "The model may pick one sample where it means one step, ignore its input, saturate, or return ids, not scores"
)


@dataclass(frozen=True)
class Verification:
    """What `verify` has shown, and no more."""

    samples: tuple[int, ...]  # each was changed in turn
    steps: tuple[int, ...]  # with `causal=True`: the input was changed from each of these on
    batch_axis: int  # of the input
    layout_known: bool  # if not, nothing showed that this axis really is the batch
    unchecked: tuple[str, ...]  # outputs that differ from run to run, sum up the batch, or never reacted
    padding_is_inert: bool = False  # the input has padding, and it moves nothing but the output's own padded steps
    advice: tuple[Finding, ...] = ()
    is_same: bool = False  # `same_as` was given, and agrees
    segments_stay_apart: bool = False

    def __str__(self) -> str:
        shown = "samples stay apart" if self.layout_known else f"entries along axis {self.batch_axis} stay apart"
        causal = ["no later step changes an earlier one"] * bool(self.steps)
        parts = ["`same_as` gives the same"] * self.is_same + ["segments stay apart"] * self.segments_stay_apart
        parts += [", and ".join([shown, *causal])] if self.samples else causal
        if self.padding_is_inert:
            parts.append("padding changes nothing")
        parts += [f"advice: {each.message} (line {each.line})" for each in self.advice]
        if self.samples and not self.layout_known:
            parts.append("nothing showed that this axis is the batch")
        if self.unchecked:
            parts.append(f"not checked: {', '.join(self.unchecked)}")
        return "; ".join(parts)


@dataclass(frozen=True)
class _Asked:
    """The experiments besides those on samples and padding."""

    causal: bool
    same_as: Callable[..., Any] | None
    segments: Any

    @property
    def least_samples(self) -> int:
        """Generation and packed rows often come one at a time."""
        return 2 if self.same_as is None and self.segments is None else 1


def verify(
    model: nn.Module,
    /,
    *args: Any,
    inputs: Inputs = None,
    causal: bool = False,
    same_as: Callable[..., Any] | None = None,
    segments: Tensor | None = None,
    **kwargs: Any,
) -> Verification:
    """Check by experiment that changing one sample of `model(*args, **kwargs)` changes no other sample's output.

    `inputs` names the leading axes of the first tensor, as in `"time batch"`. A list gives one such string for each
    tensor, or None for one to leave alone. If nothing shows the layout, either of the first two axes may be the batch.
    With `causal=True`, a later step must not change an earlier step's output either. If the input is padded, the
    padding must not decide the first output.

    `same_as` is called with the same arguments, and must give what the model gives: with a cache, in chunks or step by
    step. `segments` has an id for each step, and steps with different ids must stay apart.

    Raises `ShapeError` for the first place where samples mix, and `UsageError` when the experiment can show nothing.
    The model runs in eval mode, and it and the random streams are left as they were.
    """
    __tracebackhide__ = True
    require_module(model, "verify")
    if same_as is not None and not callable(same_as):
        raise UsageError(f"`same_as` takes a function of the model's arguments, not {type(same_as).__name__}")
    return repairing_if_interrupted(_verify, model, args, kwargs, inputs, _Asked(causal, same_as, segments))


def _verify(
    model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: Inputs, asked: _Asked
) -> Verification:
    __tracebackhide__ = True
    with untraced():
        subjects = _subjects(model, args, kwargs, inputs, asked)
        try:
            trial = _Trial(model, args, kwargs, subjects)
        except (ShapeError, UsageError):
            raise
        except Exception as error:
            if is_interrupt(error):
                raise
            failure = error
        else:
            if trial.subject.is_assumed and trial.subject.steps and trial.mixing:
                trial = _as_time_first(trial, args, kwargs, asked) or trial
            return _verdict(trial, asked)
    # The model cannot run at all. Where tracing can say why, that is the better error.
    findings = explain_call(model, args, kwargs, inputs if isinstance(inputs, str) else None).findings
    if findings:
        raise ShapeError(findings[0]) from failure
    raise failure


def _subjects(
    model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: Inputs, asked: _Asked, batch_axis: int = 0
) -> dict[int, Subject]:
    """The model may be given the ids of the segments too. They look like tokens, and must stay as they are."""
    first, *rest = find_subjects(model, args, kwargs, inputs, batch_axis, asked.least_samples).items()
    return dict([first, *(each for each in rest if asked.segments is None or each[1].shares_steps)])


def _as_time_first(failed: "_Trial", args: tuple[Any, ...], kwargs: dict[str, Any], asked: _Asked) -> "_Trial | None":
    """The other reading of an undeclared input, if the model keeps its samples apart under it."""
    __tracebackhide__ = True
    if failed.time != 1:
        try:
            trial = _Trial(failed.model, args, kwargs, _subjects(failed.model, args, kwargs, None, asked, 1))
        except UsageError:
            return None
        if trial.keeps_samples_apart:
            return trial
        if trial.mixing or not trial.has_batch_sized_output():
            return None
    raise UsageError(
        f"nothing is proved: entries mix along axis 0 of `{failed.subject.name}`, but that may be time, and axis 1 "
        'has one sample or some that the output did not react to. Pass `inputs="batch time"` or `inputs="time batch"`'
    )


def _verdict(trial: "_Trial", asked: _Asked) -> Verification:
    """A rule that is switched off cannot make the model pass, but it gives way to one that is on."""
    __tracebackhide__ = True
    subject, settings, causal = trial.subject, settings_here(), asked.causal
    if causal and (subject.steps or 0) < 2:
        raise UsageError('`causal=True` needs a time axis of two or more steps, as in `inputs="batch time"`')
    switched_off, advice = [], []
    try:
        for finding in trial.findings(asked):
            shown = settings.reported(finding)
            if shown and not shown.is_advice:
                raise ShapeError(shown)
            if finding.is_advice:
                advice += [shown] if shown else []
            else:
                switched_off.append(finding)
    except UsageError:
        if not switched_off:
            raise
    if switched_off:
        raise ShapeError(switched_off[0])
    if subject.is_assumed and subject.batch_axis == 1:
        warnings.warn(
            f"the model passes only if `{subject.name}` has time first, and nothing showed that it has. If axis 0, of "
            f'size {subject.steps}, is the batch, the model is wrong: pass `inputs="batch time"` to see where. If it '
            'is time, pass `inputs="time batch"`',
            stacklevel=5,
        )
    steps = trial.starts if causal else ()
    shown_so_far = (
        trial.samples if trial.batch > 1 else (),
        steps,
        subject.batch_axis,
        not subject.is_assumed,
        trial.unchecked(),
    )
    return Verification(
        *shown_so_far, trial.padding_is_inert, tuple(advice), asked.same_as is not None, asked.segments is not None
    )


class _Trial:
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

    def findings(self, asked: _Asked) -> Iterator[Finding]:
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
