"""The experiments on padding for `verify`, which has an output where a training step has a loss."""

from dataclasses import replace

import torch
from torch import Tensor

from rnnguard.algebra.experiments import Action, Culprit, PaddingFault, PaddingReached
from rnnguard.experiments.checks.padding import PaddingTrial, padding_trials
from rnnguard.experiments.feeds import feeds_of
from rnnguard.experiments.fitting import fitted
from rnnguard.experiments.predictions import Score
from rnnguard.experiments.replayer import Replayer
from rnnguard.experiments.runners.replay import Step, quietly
from rnnguard.experiments.runners.rerun import Rerun
from rnnguard.experiments.verify.subjects import Subject
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import UnseenByModes


def padding_outcomes(experiment: Rerun, subject: Subject, output: str) -> tuple[list[PaddingReached], bool]:
    """The faults, and whether there is padding that reaches no more than the output's own padded steps."""
    calls, total = experiment.summed(output)
    if total is None:
        return [], False
    with UnseenByModes():  # such as the one that sets a default device
        step = quietly(lambda: fitted(Step(calls, total.outputs)))
        replayer = Replayer(step, [Score.of_rows(step.calls[-1], step.calls[-1].first)])
        trials = quietly(lambda: list(padding_trials(replayer, feeds_of(replayer.step), session.schedule.fills)))
        faults = quietly(lambda: [fault for trial in trials if (fault := trial.outcome())])
    is_inert = bool(trials) and all(trial.is_inert for trial in trials)
    if is_inert and (fault := _with_more_padding(experiment, subject, output, trials[0])):
        return [fault], False
    return faults, is_inert


def _with_more_padding(experiment: Rerun, subject: Subject, output: str, trial: PaddingTrial) -> PaddingReached | None:
    """A recording has frozen the amount of padding. It counts where positions are numbered from the first column."""
    padding, batch, time = trial.padding, subject.batch_axis, subject.time_axis
    if time is None or not isinstance(subject.given, Tensor) or padding.mask.shape != subject.rows().shape[:2]:
        return None
    row = int(padding.mask.sum(1).argmax())

    def longer(tensor: Tensor) -> Tensor:
        outermost = tensor.narrow(time, 0 if padding.is_left else -1, 1)
        column = outermost.narrow(batch, row, 1).expand_as(outermost)
        return torch.cat([column, tensor] if padding.is_left else [tensor, column], time)

    def has_steps(tensor: Tensor) -> bool:
        return tensor.dim() > max(batch, time) and (tensor.shape[batch], tensor.shape[time]) == padding.mask.shape

    inputs = enumerate(experiment.inputs)
    changed = experiment.changed(output, {at: longer(x) for at, x in inputs if isinstance(x, Tensor) and has_steps(x)})
    if changed is None or not changed.any():
        return None
    model = Culprit(Action.OTHER, type(experiment.model).__name__)
    reached = trial.reached((PaddingFault.AMOUNT, trial.feed.call), changed)
    return replace(reached, site=session.sites.user_site(), culprit=model, scored=changed.numel(), draw=None)
