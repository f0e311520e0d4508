"""Reading jaxtyping annotations, and checking values against them with beartype."""

import ast
import inspect
import operator
import sys
import typing
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from types import SimpleNamespace, UnionType
from typing import Any, TypeVar

from beartype import BeartypeConf
from beartype.door import is_bearable
from jaxtyping import AbstractArray, jaxtyped
from torch import Tensor

from rnnguard.runtime.nested import items_of

if sys.version_info >= (3, 14):
    import annotationlib

# Not random, so that a check draws nothing from the program's random stream. An int will do for a float.
_CONFIGURATION = BeartypeConf(is_random=False, is_pep484_tower=True)


def conforms(value: object, annotation: Any) -> bool:
    """Unlike the `@beartype` decorator, this also works under `python -O`."""
    return is_bearable(value, annotation, conf=_CONFIGURATION)


def is_array(annotation: Any) -> bool:
    return (
        inspect.isclass(annotation) and typing.get_origin(annotation) is None and issubclass(annotation, AbstractArray)
    )


def axis_words(annotation: Any) -> list[str]:
    return annotation.dim_str.split()  # undocumented, and so used only here


def mentions_array(annotation: Any) -> bool:
    return is_array(annotation) or any(map(mentions_array, typing.get_args(annotation)))


def show(annotation: Any) -> str:
    if is_array(annotation):
        return f'{annotation.dtype.__name__}[{annotation.array_type.__name__}, "{" ".join(axis_words(annotation))}"]'
    parts, origin = typing.get_args(annotation), typing.get_origin(annotation)
    if origin in (typing.Union, UnionType):
        return " | ".join(map(show, parts))
    if mentions_array(annotation):
        return f"{show(origin)}[{', '.join(map(show, parts))}]"
    if annotation in (type(None), ...):
        return "..." if annotation is ... else "None"
    return annotation.__name__ if inspect.isclass(annotation) else str(annotation)


def as_written(function: Callable[..., Any]) -> dict[str, Any]:
    if sys.version_info >= (3, 14):  # where reading `__annotations__` fails on the first name that is absent
        return annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)
    return dict(getattr(function, "__annotations__", {}))


def signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def resolved(
    function: Callable[..., Any], local_names: Mapping[str, Any] | None = None, may_call: bool = True
) -> dict[str, Any]:
    """A function's annotations, without those that name something absent, as under `TYPE_CHECKING`."""
    function = inspect.unwrap(function)
    annotations: dict[str, Any] = {}
    for name, written in as_written(function).items():
        if not may_call and isinstance(written, str) and _has_call(written):
            continue
        holder = SimpleNamespace(__annotations__={name: written})
        with suppress(NameError, AttributeError):
            hints = typing.get_type_hints(holder, function.__globals__, dict(local_names or {}), include_extras=True)
            annotations[name] = _spelled_out(hints[name], ())
    return annotations


def _has_call(text: str) -> bool:
    return any(isinstance(node, ast.Call) for node in ast.walk(ast.parse(text)))


def _spelled_out(annotation: Any, within: tuple[Any, ...]) -> Any:
    """With each `type` alias and `NewType` replaced by what it stands for."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    alias = origin or annotation
    if type(alias).__name__ == "TypeAliasType":  # from `typing` or `typing_extensions`
        if alias in within:
            return Any
        value = alias.__value__
        bound = dict(zip(alias.__type_params__, arguments, strict=False))
        if bound and (free := getattr(value, "__parameters__", ())):
            value = value[tuple(bound.get(each, Any) for each in free)]
        return _spelled_out(bound.get(value, value) if isinstance(value, TypeVar) else value, (*within, alias))
    if isinstance(annotation, typing.NewType):
        return _spelled_out(annotation.__supertype__, within)
    inner = tuple(_spelled_out(each, within) for each in arguments)
    if all(map(operator.is_, inner, arguments)):
        return annotation
    return (typing.Union if origin is UnionType else origin)[inner]


def parts(value: object, annotation: Any, path: str = "") -> Iterator[tuple[str, object, Any]]:
    """Each piece of a value with its own annotation. beartype would look at only one item of a list."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if not mentions_array(annotation) or is_array(annotation):
        yield path, value, annotation
    elif origin in (typing.Union, UnionType):
        kinds = [each for each in arguments if _is_of_kind(value, each)]
        yield from parts(value, kinds[0], path) if len(kinds) == 1 else [(path, value, annotation)]
    elif not _is_of_kind(value, annotation):
        yield path, value, annotation
    elif isinstance(value, dict) and len(arguments) == 2:
        for key, item in dict.items(value):
            yield from parts(item, arguments[1], f"{path}[{key!r}]")
    elif (items := items_of(value)) is not None:
        each = arguments if origin is tuple and arguments[-1] is not ... else arguments[:1] * len(items)
        if len(each) != len(items):
            yield path, value, annotation
            return
        for at, item in enumerate(items):
            yield from parts(item, each[at], f"{path}[{at}]")
    else:
        yield path, value, annotation


def _is_of_kind(value: object, annotation: Any) -> bool:
    """Whether the outermost type fits, whatever the sizes."""
    if is_array(annotation):
        return annotation.array_type is Any or isinstance(value, annotation.array_type)
    if not mentions_array(annotation):
        with jaxtyped("context"):
            return conforms(value, annotation)
    origin = typing.get_origin(annotation)
    return inspect.isclass(origin) and isinstance(value, origin)


def fingerprint(value: Any) -> Hashable:
    """All that an ordinary annotation can ask of a value."""
    kind: Any = type(value)
    if kind is Tensor:
        return value.shape, value.dtype
    if (items := items_of(value)) is not None:
        return kind, *map(fingerprint, items)
    if issubclass(kind, dict):
        return kind, *map(fingerprint, dict.items(value))
    if issubclass(kind, Collection) and not hasattr(kind, "shape") and kind not in (str, bytes):
        return object()  # equal to nothing: only beartype may look inside
    if isinstance(value, Tensor) or hasattr(kind, "__array_interface__"):
        return kind, value.shape, value.dtype
    return kind
