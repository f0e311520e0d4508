"""Which of a model's inputs `verify` changes, and where their samples and steps lie."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.algebra.sizes import show_shape
from rnnguard.algebra.specs.declarations import declared_roles, parse_axes, spread
from rnnguard.report.errors import UsageError
from rnnguard.runtime.contracts import annotations
from rnnguard.runtime.nested import Leaf, named_leaves
from rnnguard.runtime.session import session
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import module_key

Inputs = str | Sequence[str | None] | None
Roles = tuple[Role | None, ...]


@dataclass(frozen=True)
class Subject:
    """An input to be changed."""

    name: str
    given: Leaf
    batch_axis: int
    time_axis: int | None
    source: str | None  # of the layout, completing "... as"; None if it is only assumed
    shares_steps: bool = True  # with the output, so that `causal=True` may change it from a step on

    @property
    def is_assumed(self) -> bool:
        return not self.source and not isinstance(self.given, PackedSequence)

    def layout_note(self) -> str:
        if isinstance(self.given, PackedSequence):
            return ""
        names = {self.batch_axis: "batch=", self.time_axis: "time="}
        layout = ", ".join(f"{names.get(axis, '')}{size}" for axis, size in enumerate(self.given.shape))
        if self.source:
            return f"`{self.name}` has axes ({layout}), as {self.source}"
        return f"`{self.name}` was taken to have axes ({layout}), since nothing declares them"

    def rows(self) -> Tensor:
        """The input as (batch, time, the rest)."""
        if isinstance(self.given, PackedSequence):
            moved = pad_packed_sequence(self.given, batch_first=True)[0]
        else:
            moved = self._moved(self.given)
        return moved.detach().reshape(len(moved), 1 if self.time_axis is None else moved.shape[1], -1)

    def like_given(self, rows: Tensor) -> Leaf:
        if isinstance(self.given, PackedSequence):
            padded, lengths = pad_packed_sequence(self.given, batch_first=True)
            order = self.given.sorted_indices
            rows = rows.reshape(padded.shape)
            if order is not None:
                rows, lengths = rows[order], lengths[order.cpu()]
            return self.given._replace(data=pack_padded_sequence(rows, lengths, batch_first=True).data)
        result = self.given.detach().clone()  # keeps the strides, on which a `view` depends
        moved = self._moved(result)
        moved.copy_(rows.reshape(moved.shape))
        return result

    @property
    def batch_size(self) -> int:
        given = self.given
        return int(given.batch_sizes[0]) if isinstance(given, PackedSequence) else given.shape[self.batch_axis]

    @property
    def steps(self) -> int | None:
        if isinstance(self.given, PackedSequence):
            return len(self.given.batch_sizes)
        return None if self.time_axis is None else self.given.shape[self.time_axis]

    def _moved(self, tensor: Tensor) -> Tensor:
        axes = (self.batch_axis,) if self.time_axis is None else (self.batch_axis, self.time_axis)
        return tensor.movedim(axes, tuple(range(len(axes))))


def find_subjects(
    model: nn.Module,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    inputs: Inputs,
    assumed_batch_axis: int = 0,
    least_samples: int = 2,
) -> dict[int, Subject]:
    """The inputs to change, by their position among all the call's tensors. The first is the model's main input."""
    arguments = _named_arguments(model, args, kwargs)
    tensors = [each for name, value in arguments.items() for each in named_leaves(value, name).items()]
    if not tensors:
        raise UsageError("`verify` needs the tensors to call the model with, as in `verify(model, x)`")
    if isinstance(inputs, list | tuple):
        subjects = _listed(tensors, inputs)
    else:
        subjects = _inferred(model, arguments, tensors, inputs, assumed_batch_axis)
    first = next(iter(subjects.values()))
    if first.batch_size < least_samples:
        raise UsageError(f"`verify` needs at least two samples. {first.layout_note()}".strip())
    for subject in subjects.values():
        if isinstance(subject.given, Tensor) and not _has_values(subject.given):
            raise UsageError(f"`verify` cannot change `{subject.name}`: it is empty, sparse, nested or without data")
        if subject.batch_size != first.batch_size:
            raise UsageError(
                f"`{first.name}` has {first.batch_size} samples, but `{subject.name}` has {subject.batch_size}"
            )
    return subjects


def _named_arguments(model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments in the order given, under the names that `forward` has for them."""
    parameters = inspect.signature(model.forward).parameters.values() if inspect.ismethod(model.forward) else ()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    names += [f"args[{index}]" for index in range(len(names), len(args))]
    return dict(zip(names, args, strict=False)) | kwargs


def main_position(tensors: Sequence[Leaf]) -> int:
    """The first tensor with room for a batch of sequences: lengths or labels may come before it."""
    return next((at for at, each in enumerate(tensors) if isinstance(each, PackedSequence) or each.dim() > 1), 0)


def leading_axes(text: object, name: str, tensor: Tensor) -> list[str]:
    """One word for each axis, from an `inputs` string, which may leave out the last axes."""
    words = parse_axes(text)
    each = spread(words, tensor.dim()) or spread([*words, "..."], tensor.dim())
    if each is None:
        raise UsageError(f"{text!r} names more axes than {name} has: its shape is {show_shape(tensor.shape)}")
    return each


def _listed(tensors: list[tuple[str, Leaf]], inputs: Sequence[str | None]) -> dict[int, Subject]:
    if len(inputs) > len(tensors) or all(text is None for text in inputs):
        names = ", ".join(f"`{name}`" for name, _ in tensors)
        raise UsageError(f"`inputs` takes an axis string or None for each tensor, and at least one string: {names}")
    return {at: _declared(*tensors[at], text, "`inputs` says") for at, text in enumerate(inputs) if text is not None}


def _declared(name: str, given: Leaf, text: object, source: str) -> Subject:
    if isinstance(given, PackedSequence):
        parse_axes(text)
        return Subject(name, given, 0, 1, source)
    subject = _with_roles(name, given, declared_roles(leading_axes(text, f"`{name}`", given)), source)
    if subject is None:
        raise UsageError(f'{text!r} must name exactly one batch axis, as "batch time" or "time batch" does')
    return subject


def _with_roles(name: str, given: Tensor, roles: Roles, source: str) -> Subject | None:
    if roles.count(Role.BATCH) != 1:
        return None
    return Subject(name, given, roles.index(Role.BATCH), roles.index(Role.TIME) if Role.TIME in roles else None, source)


def _inferred(
    model: nn.Module, arguments: dict[str, Any], tensors: list[tuple[str, Leaf]], inputs: object, batch_axis: int
) -> dict[int, Subject]:
    annotated = dict(_annotated(model, arguments))
    position = main_position([given for _, given in tensors])
    name, given = tensors[position]
    guard = session.guards.get(module_key(model))
    if inputs is not None or isinstance(given, PackedSequence):
        main = _declared(name, given, "batch time" if inputs is None else inputs, "`inputs` says")
    elif guard and guard.inputs and position == 0:
        main = _declared(name, given, " ".join(guard.inputs), "the model's guard says")
    else:
        main = annotated.get(name) or _traced(name, given) or _assumed(name, given, arguments, batch_axis)
    subjects = {position: main}
    for at, (name, given) in enumerate(tensors):
        if at != position and isinstance(given, Tensor) and _holds_tokens(given):
            other = annotated.get(name) or (replace(main, name=name, given=given) if _is_like(given, main) else None)
            if other and other.time_axis is not None:
                subjects[at] = replace(other, shares_steps=False)
    return subjects


def _annotated(model: nn.Module, arguments: dict[str, Any]) -> Iterator[tuple[str, Subject]]:
    try:
        written = annotations.resolved(model.forward) if inspect.ismethod(model.forward) else {}
    except Exception:
        return  # an annotation can be any text
    for argument in written.keys() & arguments.keys():
        for name, given, annotation in annotations.parts(arguments[argument], written[argument], argument):
            if isinstance(given, Tensor) and annotations.is_array(annotation):
                roles = declared_roles(spread(annotations.axis_words(annotation), given.dim()) or [])
                if subject := _with_roles(name, given, roles, "its annotation says"):
                    yield name, subject


def _traced(name: str, given: Tensor) -> Subject | None:
    """What `axes()`, a loader or padding has shown of a tensor's batch axis."""
    value = session.table.known(given) if is_ordinary(given) else None
    claims = [dim[0].track.claim if len(dim) == 1 else None for dim in value.dims] if value else []
    roles = [claim.role if claim and claim.strength >= Strength.STRUCTURE else None for claim in claims]
    claim = next((claim for claim, role in zip(claims, roles, strict=True) if role is Role.BATCH), None)
    if claim is None:
        return None
    batch = roles.index(Role.BATCH)
    if Role.TIME not in roles and len(roles) > 1 and batch < 2:
        roles[1 - batch] = roles[1 - batch] or Role.TIME
    return _with_roles(name, given, tuple(roles), claim.explain())


def _assumed(name: str, given: Tensor, arguments: dict[str, Any], batch_axis: int) -> Subject:
    if given.dim() == 0:
        raise UsageError(f"`verify` needs a batch of samples, but `{name}` is a single number")
    for argument, value in arguments.items():
        if isinstance(value, list) and value and value[0] is given and all(_could_stack(each, given) for each in value):
            raise UsageError(
                f"`{argument}` may be a list of samples, and `verify` needs them along one axis of a tensor: "
                'pad them outside the model, or if each item is a batch, pass `inputs="batch time"`'
            )
    return Subject(name, given, batch_axis, 1 - batch_axis if given.dim() > 1 else None, None)


def _could_stack(item: object, first: Tensor) -> bool:
    return isinstance(item, Tensor) and item.dtype == first.dtype and item.shape[1:] == first.shape[1:]


def _holds_tokens(tensor: Tensor) -> bool:
    """As a decoder's input does. Masks, lengths and states must stay as they are."""
    return tensor.dtype == torch.int64 and tensor.dim() == 2 and _has_values(tensor) and int(tensor.max()) > 1


def _is_like(tokens: Tensor, main: Subject) -> bool:
    is_same_kind = isinstance(main.given, Tensor) and _holds_tokens(main.given)
    return is_same_kind and tokens.shape[main.batch_axis] == main.batch_size


def _has_values(tensor: Tensor) -> bool:
    return is_ordinary(tensor) and not tensor.is_meta and tensor.numel() > 0
