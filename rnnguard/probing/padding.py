"""The experiment on padding for `verify`, which has an output where a training step has a loss."""

from rnnguard.algebra.experiments import PaddingReached
from rnnguard.probing.experiment import Experiment
from rnnguard.runtime.experiments.feeds import feeds_of
from rnnguard.runtime.experiments.padding import padding_trials
from rnnguard.runtime.experiments.replay import Step, quietly
from rnnguard.runtime.experiments.scores import Bench, Score
from rnnguard.runtime.session import session


def padding_outcomes(experiment: Experiment, output: str) -> tuple[list[PaddingReached], bool]:
    """The faults, and whether there is padding that reaches no more than the output's own padded steps."""
    calls, total = experiment.summed(output)
    if total is None:
        return [], False
    rank = len(total.first.shape)
    bench = Bench(Step(calls, total.outputs), [Score(total, total.first, None, rank - 1 if rank > 1 else None)])
    return quietly(lambda: _try_padding(bench))


def _try_padding(bench: Bench) -> tuple[list[PaddingReached], bool]:
    trials = list(padding_trials(bench, feeds_of(bench.step), session.schedule.fills))
    faults = [fault for trial in trials if (fault := trial.outcome())]
    return faults, bool(trials) and all(trial.is_inert for trial in trials)
