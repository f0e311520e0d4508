"""Running a model on changed inputs, and seeing what else changes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from rnnguard.experiments.movement import Baseline, Reach
from rnnguard.experiments.recording.recorder import Recorder
from rnnguard.experiments.recording.slots import RecordedCall
from rnnguard.experiments.recording.tape import Tape
from rnnguard.experiments.runners.precision import DoublePrecision, float_twins
from rnnguard.experiments.runners.replay import Change, Step
from rnnguard.experiments.runners.sandbox import Sandbox
from rnnguard.report.errors import UsageError
from rnnguard.runtime.interrupts import is_interrupt
from rnnguard.runtime.nested import Leaf, cloned, named_leaves, replace_leaves
from rnnguard.runtime.session import session

# Other values for some of the model's input tensors, by their position among them all.
Replacement = Mapping[int, Leaf]


class Rerun:
    def __init__(self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], steps: int | None) -> None:
        self.model, self._call, self._steps = model, (args, kwargs), steps
        self.twins = float_twins(model)
        self._sandbox = Sandbox(model)
        self._final_states: list[Tensor] = []
        # As it stands first: double precision would hide a wrong dtype, and must not get into a global's state.
        self.is_double = False
        baselines = self._baselines()
        self.as_given = {name: each.values for name, each in baselines.items()}  # in the model's own precision
        if all(baseline.is_repeatable for baseline in baselines.values()):
            baselines = self._in_double_precision() or baselines
        self.outputs = {name: baseline for name, baseline in baselines.items() if baseline.is_repeatable}
        self.unrepeatable = [name for name in baselines if name not in self.outputs]

    def of_another(self, model: nn.Module) -> "Rerun":
        return Rerun(model, *self._call, self._steps)

    def is_random(self, output: str) -> bool:
        """Whether it depends on torch's random stream, which every run is given in the same state."""
        baseline = self.outputs[output]
        with self._trial({}, self.is_double) as (args, kwargs):
            torch.rand(1, device=baseline.values.device)
            result = named_leaves(self.model(*args, **kwargs), "output").get(output)
            values = None if result is None else self._dense(result)
        return values is None or values.shape != baseline.values.shape or bool(baseline.changed(values).any())

    def output_reach(self, changes: Mapping[int, Replacement]) -> dict[str, Reach]:
        """For each output, what each change reached."""
        return _reach(self.outputs, changes, self._outputs)

    @property
    def inputs(self) -> list[Leaf]:
        return list(named_leaves(self._call).values())

    def changed(self, output: str, change: Replacement) -> Tensor | None:
        """The entries of one output that a change reached. None if the model rejects it, or the shape changes."""
        try:
            return self.output_reach({0: change}).get(output, {}).get(0)
        except UsageError:
            return None

    def recorded(self, output: str, changes: Mapping[int, Replacement]) -> tuple[Step, list[Change]]:
        """The calls from the inputs to one output, and the changes in the form that a replay takes."""
        tape = Tape(session.table)
        with torch.inference_mode(False), self._trial({}) as (args, kwargs):
            given = [_data(leaf) for leaf in named_leaves((args, kwargs)).values()]
            slots = {at: tape.follow(given[at]) for at in set[int]().union(*changes.values())}
            with Recorder(tape):
                result = named_leaves(self.model(*args, **kwargs), "output").get(output)
        end = None if result is None else tape.slot_of(_data(result))
        replaced = [{slots[at]: _replacing(leaf) for at, leaf in change.items()} for change in changes.values()]
        return Step(tape.calls, [end] if end else []), list(replaced)

    def summed(self, output: str) -> tuple[list[RecordedCall], RecordedCall | None]:
        """The calls from the weights on, and a last one that adds one output up as a loss would."""
        tape = Tape(session.table)
        with torch.inference_mode(False), self._trial({}) as (args, kwargs), Recorder(tape):
            result = named_leaves(self.model(*args, **kwargs), "output").get(output)
            total = None if result is None else _data(result).sum() if tape.slot_of(_data(result)) else None
        return tape.calls, tape.calls[-1] if tape.slot_of(total) else None

    def is_final_state(self, name: str) -> bool:
        """Whether an output is a recurrent layer's `h_n` or `c_n`."""
        values = self.outputs[name].values
        return any(state.device == values.device and torch.equal(state, values) for state in self._final_states)

    def _baselines(self) -> dict[str, Baseline]:
        first, *replays = (self._outputs({}) for _ in range(3))
        return {
            key: Baseline(values, [replay.get(key) for replay in replays], self.is_double)
            for key, values in first.items()
            if values.numel()
        }

    def _in_double_precision(self) -> dict[str, Baseline] | None:
        self.is_double = True
        try:
            return self._baselines()
        except Exception as error:  # TorchScript, a device or a contract may insist on the dtype
            if is_interrupt(error):
                raise
        self.is_double = False
        return None

    @contextmanager
    def _trial(self, change: Replacement, is_double: bool = False) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        """Gives copies of the arguments, because a model may write to them."""
        with self._sandbox.trial():
            for module in self.model.modules():
                if id(module) in self.twins:
                    module.forward = self.twins[id(module)].forward
            positions = iter(range(len(named_leaves(self._call))))
            call = replace_leaves(self._call, lambda leaf: cloned(change.get(next(positions), leaf)))
            with DoublePrecision() if is_double else nullcontext():
                yield call

    def _outputs(self, change: Replacement) -> dict[str, Tensor]:
        with self._trial(change, self.is_double) as (args, kwargs):
            for layer in () if change else self.model.modules():
                if isinstance(self.twins.get(id(layer), layer), nn.RNNBase):
                    layer.register_forward_hook(self._keep_states)
            output = self.model(*args, **kwargs)
            return {name: self._dense(leaf) for name, leaf in named_leaves(output, "output").items()}

    def _keep_states(self, layer: nn.Module, args: Any, output: Any) -> None:
        self._final_states += [self._dense(leaf) for leaf in list(named_leaves(output).values())[1:]]

    def _dense(self, leaf: Leaf) -> Tensor:
        if isinstance(leaf, PackedSequence):
            length = max(self._steps or 0, len(leaf.batch_sizes))
            return pad_packed_sequence(leaf, batch_first=True, total_length=length)[0]
        return _plain_copy(leaf)


def _data(leaf: Leaf) -> Tensor:
    return leaf.data if isinstance(leaf, PackedSequence) else leaf


def _replacing(leaf: Leaf) -> Callable[[Tensor], Tensor]:
    return lambda _: _data(leaf).clone()


def _plain_copy(tensor: Tensor) -> Tensor:
    """In a form that can be subtracted and compared."""
    if tensor.is_quantized:
        return tensor.dequantize()
    is_float8 = tensor.is_floating_point() and tensor.element_size() == 1
    return tensor.detach().to_dense().to(torch.bfloat16 if is_float8 else tensor.dtype, copy=True)


def _reach(
    baselines: dict[str, Baseline], changes: Mapping[int, Replacement], run: Callable[[Replacement], dict[str, Tensor]]
) -> dict[str, Reach]:
    reach: dict[str, dict[int, Tensor]] = {key: {} for key in baselines}
    for label, change in changes.items():
        try:
            results = run(change)
        except Exception as error:
            if is_interrupt(error):
                raise
            raise UsageError(
                "nothing is proved: the model rejects an input with changed values. If only some of its tensors may "
                'change, list them, as in `inputs=["batch time", None]`'
            ) from error
        for key, baseline in baselines.items():
            # A shape that depends on the values, as in decoding until an end token, leaves nothing to compare.
            if key in results and results[key].shape == baseline.values.shape:
                reach[key][label] = baseline.changed(results[key])
    return {key: masks for key, masks in reach.items() if masks}
