"""Running a model on changed inputs, and seeing what else changes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from rnnguard.probing.influence import Baseline, Reach
from rnnguard.probing.nested import Leaf, cloned, leaves, replace_leaves
from rnnguard.probing.precision import DoublePrecision, float_twins
from rnnguard.probing.sandbox import Sandbox
from rnnguard.probing.snapshots import Snapshot, Snapshots, plain_copy
from rnnguard.report.errors import UsageError

Key = TypeVar("Key")
# Other values for some of the model's input tensors, by their position among them all.
Replacement = Mapping[int, Leaf]


class Experiment:
    def __init__(self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], steps: int | None) -> None:
        self.model, self._call, self._steps = model, (args, kwargs), steps
        self.twins = float_twins(model)
        self._sandbox = Sandbox(model)
        self._final_states: list[Tensor] = []
        # As it stands first: double precision would hide a wrong dtype, and must not get into a global's state.
        self._is_double = False
        baselines = self._baselines(self._outputs)
        if all(baseline.is_repeatable for baseline in baselines.values()):
            baselines = self._in_double_precision() or baselines
        self.outputs = {name: baseline for name, baseline in baselines.items() if baseline.is_repeatable}
        self.unrepeatable = [name for name in baselines if name not in self.outputs]

    def output_reach(self, changes: Mapping[int, Replacement]) -> dict[str, Reach]:
        """For each output, what each change reached."""
        return _reach(self.outputs, changes, self._outputs)

    def inner_reach(self, changes: Mapping[int, Replacement]) -> list[tuple[Snapshot, Reach]]:
        """The same for every value on the way there, in the order in which they are computed."""

        def values(change: Replacement) -> dict[object, Tensor]:
            return {key: snapshot.values for key, snapshot in self._snapshots(change).items()}

        snapshots = self._snapshots({})
        baselines = {key: each for key, each in self._baselines(values).items() if each.is_repeatable}
        reach = _reach(baselines, changes, values)
        return [(snapshot, reach[key]) for key, snapshot in snapshots.items() if key in reach]

    def is_final_state(self, name: str) -> bool:
        """Whether an output is a recurrent layer's `h_n` or `c_n`."""
        values = self.outputs[name].values
        return any(state.device == values.device and torch.equal(state, values) for state in self._final_states)

    def _baselines(self, run: Callable[[Replacement], dict[Key, Tensor]]) -> dict[Key, Baseline]:
        first, *replays = run({}), run({}), run({})
        return {
            key: Baseline(values, [replay.get(key) for replay in replays], self._is_double)
            for key, values in first.items()
            if values.numel()
        }

    def _in_double_precision(self) -> dict[str, Baseline] | None:
        self._is_double = True
        with suppress(Exception):  # TorchScript, a device or a contract may insist on the dtype
            return self._baselines(self._outputs)
        self._is_double = False
        return None

    @contextmanager
    def _trial(self, change: Replacement) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        """Gives copies of the arguments, because a model may write to them."""
        with self._sandbox.trial():
            for module in self.model.modules():
                if id(module) in self.twins:
                    module.forward = self.twins[id(module)].forward
            positions = iter(range(len(leaves(self._call))))
            call = replace_leaves(self._call, lambda leaf: cloned(change.get(next(positions), leaf)))
            with DoublePrecision() if self._is_double else nullcontext():
                yield call

    def _outputs(self, change: Replacement) -> dict[str, Tensor]:
        with self._trial(change) as (args, kwargs):
            for layer in () if change else self.model.modules():
                if isinstance(self.twins.get(id(layer), layer), nn.RNNBase):
                    layer.register_forward_hook(self._keep_states)
            output = self.model(*args, **kwargs)
            return {name: self._dense(leaf) for name, leaf in leaves(output, "output").items()}

    def _keep_states(self, layer: nn.Module, args: Any, output: Any) -> None:
        self._final_states += [self._dense(leaf) for leaf in list(leaves(output).values())[1:]]

    def _snapshots(self, change: Replacement) -> dict[object, Snapshot]:
        with self._trial(change) as (args, kwargs), Snapshots(self.model) as snapshots:
            self.model(*args, **kwargs)
        return snapshots.taken

    def _dense(self, leaf: Leaf) -> Tensor:
        if isinstance(leaf, PackedSequence):
            length = max(self._steps or 0, len(leaf.batch_sizes))
            return pad_packed_sequence(leaf, batch_first=True, total_length=length)[0]
        return plain_copy(leaf)


def _reach(
    baselines: dict[Key, Baseline], changes: Mapping[int, Replacement], run: Callable[[Replacement], dict[Key, Tensor]]
) -> dict[Key, Reach]:
    reach: dict[Key, dict[int, Tensor]] = {key: {} for key in baselines}
    for label, change in changes.items():
        try:
            results = run(change)
        except Exception as error:
            raise UsageError(
                "nothing is proved: the model rejects an input with changed values. If only some of its tensors may "
                'change, list them, as in `inputs=["batch time", None]`'
            ) from error
        for key, baseline in baselines.items():
            # A shape that depends on the values, as in decoding until an end token, leaves nothing to compare.
            if key in results and results[key].shape == baseline.values.shape:
                reach[key][label] = baseline.changed(results[key])
    return {key: masks for key, masks in reach.items() if masks}
