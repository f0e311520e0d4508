"""Enforcing one function's annotations."""

import inspect
import operator
import re
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import chain, repeat
from types import FrameType
from typing import Any

from jaxtyping import jaxtyped
from torch import Tensor, fx, nn

from rnnguard.algebra.events import Declaration
from rnnguard.algebra.sizes import show_shape
from rnnguard.algebra.specs.declarations import declared_roles, spread
from rnnguard.runtime.contracts import annotations
from rnnguard.runtime.contracts.annotations import fingerprint
from rnnguard.runtime.contracts.forwards import declare_running_forwards
from rnnguard.runtime.contracts.naming import name_tensor, report_violation
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state.layer_records import Passed
from rnnguard.runtime.state.sites import SourceSite, definition_site, return_site
from rnnguard.runtime.state.table import dtype_name

Part = tuple[str, object, Any]  # a path such as `state[0]`, the value there, and its annotation
Printer = Callable[[Any], Any]

_RESULT = "return"
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_ASKS_FOR_VALUES = re.compile(r"\{|Literal\[|Annotated\[|[Tt]ype\[|[Ss]et\[")  # as in "{self.hidden}"


class Contract:
    def __init__(self, function: Callable[..., Any], definer: FrameType) -> None:
        self._function = inspect.unwrap(function)
        self._signature = annotations.signature(function)
        self._passed = Passed()
        # Postponed annotations may use the definer's local names, which will be gone by the first call.
        texts = [text for text in annotations.as_written(self._function).values() if isinstance(text, str)]
        used = set(re.findall(r"\w+", " ".join(texts)))
        local_names = definer.f_locals if used and definer.f_code.co_name != "<module>" else {}
        self._local_names = {name: local_names[name] for name in used if name in local_names}

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        written = annotations.resolved(self._function, self._local_names)
        if inspect.iscoroutinefunction(self._function):
            written.pop(_RESULT, None)  # it describes what is awaited
        return written

    @cached_property
    def _is_repeatable(self) -> bool:
        """Whether a call that passed speaks for all others with the same types and shapes."""
        return not any(_ASKS_FOR_VALUES.search(annotations.show(each)) for each in self._annotations.values())

    @cached_property
    def _printers(self) -> tuple[list[Printer], dict[str, Printer], Printer]:
        """How to fingerprint each argument: by position, by name, and any other. A vocabulary need not be walked."""
        by_name: dict[str, Printer] = {
            name: fingerprint if annotations.mentions_array(self._annotations.get(name)) else type
            for name in self._signature.parameters
        }
        kinds = {each.kind: name for name, each in self._signature.parameters.items()}
        variadic = [by_name.pop(kinds[kind]) for kind in _VARIADIC if kind in kinds]
        in_order = [by_name[name] for name, each in self._signature.parameters.items() if each.kind < _VARIADIC[0]]
        return in_order, by_name, fingerprint if fingerprint in variadic else type

    def check_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
        """Returns the call's signature, or None if its result is not to be checked."""
        if is_recording_a_graph():
            return None
        in_order, by_name, other = self._printers
        signature = (
            *map(operator.call, chain(in_order, repeat(other)), args),
            *((name, by_name.get(name, other)(value)) for name, value in kwargs.items()),
        )
        if signature in self._passed and not session.policy.is_tracing:
            return signature
        if self._check(signature, args, kwargs, {}):
            return signature
        return None

    def check_result(self, signature: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any], result: object) -> None:
        if _RESULT in self._annotations:
            signature = _RESULT, signature, fingerprint(result)
            if signature not in self._passed or session.policy.is_tracing:
                self._check(signature, args, kwargs, {_RESULT: result})

    def _check(self, signature: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any], result: dict) -> bool:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:
            return False  # Python is about to say so
        given = list(self._parts(bound.arguments))
        if any(isinstance(value, fx.Proxy) for _, value, _ in given):
            return False
        subjects = list(self._parts(result)) if result else given
        about = args[0] if args and isinstance(args[0], nn.Module) else None
        site = self._returned_at if result else session.sites.user_site()
        if signature not in self._passed:
            bound.apply_defaults()
            earlier = given if result else []
            culprit = self._in_context(lambda: _first_misfit(earlier, subjects), **bound.arguments)
            if culprit is not None:
                event = self._violation(site, subjects[culprit], [*earlier, *subjects[:culprit]])
                report_violation(subjects[culprit][1], event, about)
                return False
            if self._is_repeatable:
                self._passed.add(signature)
        if session.policy.is_tracing:
            declare_running_forwards()
            for path, value, annotation in subjects:
                if isinstance(value, Tensor) and annotations.is_array(annotation):
                    words = annotations.axis_words(annotation)
                    name_tensor(value, words, self._subject(path), site, self._defined_at, about)
        return True

    def _parts(self, values: dict[str, Any]) -> Iterator[Part]:
        for name, value in values.items():
            if name not in self._annotations:
                continue
            annotation, parameter = self._annotations[name], self._signature.parameters.get(name)
            if parameter and parameter.kind is parameter.VAR_POSITIONAL:
                annotation = tuple[annotation, ...]  # type: ignore[valid-type]
            elif parameter and parameter.kind is parameter.VAR_KEYWORD:
                annotation = dict[str, annotation]  # type: ignore[valid-type]
            elif parameter and value is None and parameter.default is None:
                continue  # `hidden: Tensor = None` is too common to refuse
            yield from annotations.parts(value, annotation, name)

    @cached_property
    def _in_context(self) -> Callable[..., Any]:
        """Runs a check where jaxtyping binds sizes to names, and can evaluate `{self.hidden}` from the arguments."""

        def run(check: Callable[[], Any], /, **_: Any) -> Any:
            return check()

        parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in self._signature.parameters]
        first = inspect.Parameter("rnnguard_check", inspect.Parameter.POSITIONAL_ONLY)
        run.__signature__ = inspect.Signature([first, *parameters])  # type: ignore[attr-defined]
        return jaxtyped(typechecker=None)(run)

    @cached_property
    def _defined_at(self) -> SourceSite:
        return definition_site(self._function.__code__)

    @cached_property
    def _returned_at(self) -> SourceSite:
        return return_site(self._function.__code__)

    def _subject(self, path: str) -> str:
        name = self._function.__name__
        if path.partition("[")[0] != _RESULT:
            return f"argument `{path}` of `{name}`"
        index = path.removeprefix(_RESULT)
        return f"{f'item `{index}` of ' if index else ''}the result of `{name}`"

    def _violation(self, site: SourceSite, culprit: Part, earlier: list[Part]) -> Declaration:
        path, value, annotation = culprit
        sizes = {word: size for _, each, written in earlier for word, size in _sizes(each, written)}
        event = Declaration(site, self._subject(path), annotations.show(annotation), None, violation=_describe(value))
        event.bound = ", ".join(f"{word}={size}" for word, size in sizes.items() if word.isidentifier() and word != "_")
        words = [word for word, _ in _sizes(value, annotation)]
        event.roles, event.due = declared_roles(words), tuple(map(sizes.get, words))
        return event


def _first_misfit(earlier: list[Part], subjects: list[Part]) -> int | None:
    for _, value, annotation in earlier:
        annotations.conforms(value, annotation)  # binds the names again
    return next(
        (at for at, (_, value, written) in enumerate(subjects) if not annotations.conforms(value, written)), None
    )


def _sizes(value: object, annotation: Any) -> list[tuple[str, int]]:
    if not isinstance(value, Tensor) or not annotations.is_array(annotation):
        return []
    return list(zip(spread(annotations.axis_words(annotation), value.dim()) or (), value.shape, strict=False))


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"is {dtype_name(value.dtype)}, with shape {show_shape(value.shape)}"
    return f"is a `{type(value).__name__}`" + (f" of {len(value)}" if isinstance(value, tuple | list) else "")
