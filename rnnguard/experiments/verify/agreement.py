"""Another way to run a model, such as with a cache, in chunks or step by step, gives the same numbers."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rnnguard.algebra.experiments import OutputsDiffer
from rnnguard.algebra.sizes import show_shape
from rnnguard.experiments.runners.rerun import Rerun
from rnnguard.experiments.verify.influence import StepReading
from rnnguard.experiments.verify.parting import parting
from rnnguard.experiments.verify.perturbing import at_the_ends, padded_ends
from rnnguard.experiments.verify.subjects import Subject
from rnnguard.report.errors import UsageError
from rnnguard.runtime.session import session

# As shares of a typical entry.
_LEAST_DIFFERENCE, _EXACT = 1e-6, 1e-10
_ROUNDING, _ROUNDING_IN_HALF = 1e-3, 1e-1  # where it cannot be measured
_NOISE_MARGIN = 4
_MASK_MAGNITUDE = 1e4  # as in `masked_fill(mask, -1e9)`


class _Other(nn.Module):
    """Holds every module that the function is seen to use, so that all are in eval mode and are put back."""

    def __init__(self, function: Callable[..., Any], model: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.used = nn.ModuleList(dict.fromkeys((model, *_modules_of(function))))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def _modules_of(function: object, depth: int = 3) -> Iterator[nn.Module]:
    parts: list[object] = []
    if isinstance(function, nn.Module):
        yield function
    elif isinstance(function, partial):
        parts = [function.func, *function.args, *function.keywords.values()]
    elif inspect.ismethod(function):
        parts = [function.__self__]
    elif inspect.isfunction(function):
        with suppress(ValueError):  # a variable of its closure has no value yet
            used = inspect.getclosurevars(function)
            parts = [*used.nonlocals.values(), *used.globals.values(), *(function.__defaults__ or ())]
    for part in parts if depth else ():
        yield from _modules_of(part, depth - 1)


class Agreement:
    def __init__(
        self,
        whole: Rerun,
        function: Callable[..., Any],
        subjects: Iterable[Subject],
        readings: Callable[[str, Subject], list[StepReading]],
    ) -> None:
        self._whole, self._subjects, self._readings = whole, list(subjects), readings
        self._other = whole.of_another(_Other(function, whole.model))
        self._pairs = self._paired()
        self.skipped = [
            f"whether `{name}` is the same" for name in self._other.outputs if name not in self._pairs.values()
        ]

    def mismatch(self) -> OutputsDiffer | None:
        return next(filter(None, (self._compared(*pair) for pair in self._pairs.items())), None)

    def _paired(self) -> dict[str, str]:
        """The first outputs, and those laid out like them. A state or a cache may rightly be kept in another form."""
        if next(iter(self._other.as_given), None) in self._other.unrepeatable:
            raise UsageError(
                "nothing is proved: `same_as` gives another result each time. Make its cache or state inside it"
            )
        if not self._other.outputs:
            raise UsageError("`same_as` must return what the model does, and returns no tensor")
        ours, theirs = (
            {name: each.values.shape for name, each in run.outputs.items()} for run in (self._whole, self._other)
        )
        first = _main(ours)
        counterpart = first if first in theirs else _main(theirs)
        if ours[first] != theirs[counterpart]:
            raise UsageError(
                f"`same_as` must return what the model does: it gives {show_shape(theirs[counterpart])}, and the model "
                f"{show_shape(ours[first])}. Join the results of all the steps, as with `torch.cat` or `torch.stack`"
            )
        alike = (name for name, shape in ours.items() if theirs.get(name) == shape and shape[:2] == ours[first][:2])
        has_steps = bool(self._steps_of(first))
        return {first: counterpart} | {
            name: name for name in alike if has_steps and len(ours[name]) <= len(ours[first])
        }

    def _steps_of(self, output: str) -> tuple[Subject, StepReading] | None:
        """The input whose steps an output has. It may be a decoder's."""
        return next(((each, reading) for each in self._subjects for reading in self._readings(output, each)), None)

    def _compared(self, name: str, counterpart: str) -> OutputsDiffer | None:
        subject, read = self._steps_of(name) or (None, lambda tensor: tensor.reshape(1, 1, -1))
        counts = ~self._padding(subject) if subject else torch.ones(1, 1, dtype=torch.bool, device="cpu")
        given = [read(self._whole.as_given[name]).cpu(), read(self._other.as_given[counterpart]).cpu()]
        careful = [read(self._whole.outputs[name].values).cpu(), read(self._other.outputs[counterpart].values).cpu()]
        is_double = self._whole.is_double and self._other.is_double
        given, careful = [each[counts] for each in given], [each[counts] for each in careful]
        distance, tolerance, typical = _measured(given, careful, is_double)
        differs = torch.zeros_like(counts).masked_scatter(counts, (distance > tolerance).any(1))
        if not differs.any():
            return None
        if self._whole.is_random(name) or self._other.is_random(counterpart):
            raise UsageError(
                "nothing is proved: the output is drawn at random even in eval mode, so two ways to compute it differ"
            )
        steps, agreeing = differs.any(0).nonzero().flatten().tolist(), distance[~differs[counts]]
        noise = float(agreeing.max()) / typical if agreeing.numel() else 0.0
        found = parting(self._whole, name, self._other, counterpart, noise)
        return OutputsDiffer(
            found.site if found else session.sites.user_site(),
            found,
            name,
            steps[0] if subject else None,
            len(steps),
            len(counts.T),
            float(distance.max()),
            typical,
        )

    def _padding(self, subject: Subject) -> Tensor:
        """As (batch, time). What a model gives for a padded step is of no use, and depends on how it was masked."""
        padded = padded_ends(subject.rows(), self._whole.model).cpu()
        is_time_first = (subject.time_axis or 0) < subject.batch_axis
        for given in self._whole.inputs:
            if isinstance(given, Tensor) and given is not subject.given and given.dim() == 2:
                masks = (given, given.T) if is_time_first else (given,)
                for mask in (each.cpu() for each in masks if each.shape == padded.shape):
                    padded |= _marked_by(mask)
        return padded


def _main(shapes: dict[str, torch.Size]) -> str:
    """A loss may come before it."""
    return max(shapes, key=lambda name: shapes[name].numel() > 1)


def _marked_by(mask: Tensor) -> Tensor:
    """Zeros mark padding, unless it is the longest row that they fill."""
    is_zero = mask == 0
    marked = ~is_zero if is_zero.all(1).any() else is_zero
    is_mask = (is_zero | (mask == 1)).all() and torch.equal(at_the_ends(marked), marked) and not marked.all(1).any()
    is_plain = not marked.any(1).all() or not (mask.dtype is torch.bool or mask.is_floating_point())
    return marked & bool(is_mask and is_plain)


def _measured(given: list[Tensor], careful: list[Tensor], is_double: bool) -> tuple[Tensor, Tensor | float, float]:
    """How far two results are apart, how far they may be, and a typical entry. They are (steps, the rest).

    Double precision leaves the rounding of constants, such as merged weights. That is no more than the model's own.
    """
    if not (given[0].is_floating_point() or given[0].is_complex()):
        return _distance(*given), 0.0, 1.0
    size = careful[0].abs().double().nan_to_num(0, 0, 0)
    is_ordinary = size < _MASK_MAGNITUDE if (size < _MASK_MAGNITUDE).any() else size >= 0
    values = careful[0].real.double().nan_to_num(0, 0, 0)[is_ordinary]
    typical = float((values - values.mean()).abs().mean()) or float(size.max()) or 1.0
    is_half = any(each.element_size() < 4 for each in given)
    unmeasured = typical * (_ROUNDING_IN_HALF if is_half else _ROUNDING)
    last_places = _NOISE_MARGIN * torch.finfo(given[0].dtype).eps * size
    rounding = max(float(_distance(*pair)[is_ordinary].max()) for pair in zip(given, careful, strict=True))
    if not is_double or rounding > unmeasured + float(last_places[is_ordinary].max()):
        return _distance(*given), unmeasured + last_places, typical
    distance = _distance(*careful)
    if is_half and (distance.amax(1) <= typical * _EXACT).any():  # so the two share their constants
        return distance, typical * _ROUNDING / 10, typical
    return distance, max(_NOISE_MARGIN * rounding, typical * _LEAST_DIFFERENCE) + last_places * ~is_ordinary, typical


def _distance(first: Tensor, second: Tensor) -> Tensor:
    wide = torch.complex128 if first.is_complex() or second.is_complex() else torch.float64
    first, second = first.to(wide), second.to(wide)
    is_same = (first == second) | (first.isnan() & second.isnan())
    return (first - second).abs().nan_to_num(torch.inf, torch.inf).masked_fill(is_same, 0)
