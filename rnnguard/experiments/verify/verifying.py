"""`verify`: proof by experiment that a model keeps its samples apart, its future from its past, and padding out."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from rnnguard.experiments.explain.explaining import explain_call
from rnnguard.experiments.runners.sandbox import repairing_if_interrupted, require_module, untraced
from rnnguard.experiments.verify.model_trial import Asked, ModelTrial
from rnnguard.experiments.verify.subjects import Inputs, Subject, find_subjects
from rnnguard.report.errors import ShapeError, UsageError
from rnnguard.report.finding import Finding
from rnnguard.runtime.interrupts import is_interrupt
from rnnguard.runtime.session import settings_here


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
    return repairing_if_interrupted(_verify, model, args, kwargs, inputs, Asked(causal, same_as, segments))


def _verify(
    model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: Inputs, asked: Asked
) -> Verification:
    __tracebackhide__ = True
    with untraced():
        subjects = _subjects(model, args, kwargs, inputs, asked)
        try:
            trial = ModelTrial(model, args, kwargs, subjects)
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
    model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: Inputs, asked: Asked, batch_axis: int = 0
) -> dict[int, Subject]:
    """The model may be given the ids of the segments too. They look like tokens, and must stay as they are."""
    first, *rest = find_subjects(model, args, kwargs, inputs, batch_axis, asked.least_samples).items()
    return dict([first, *(each for each in rest if asked.segments is None or each[1].shares_steps)])


def _as_time_first(
    failed: ModelTrial, args: tuple[Any, ...], kwargs: dict[str, Any], asked: Asked
) -> ModelTrial | None:
    """The other reading of an undeclared input, if the model keeps its samples apart under it."""
    __tracebackhide__ = True
    if failed.time != 1:
        try:
            trial = ModelTrial(failed.model, args, kwargs, _subjects(failed.model, args, kwargs, None, asked, 1))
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


def _verdict(trial: ModelTrial, asked: Asked) -> Verification:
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
