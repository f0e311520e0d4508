"""`rnnguard.guard` and `rnnguard.unguard`."""

import os
import sys
import warnings
import weakref
from collections.abc import Hashable
from contextlib import suppress
from typing import Literal, TypeVar

import torch
from torch import nn

from rnnguard.algebra.specs.declarations import parse_axes
from rnnguard.report.catalogue import Selectors
from rnnguard.report.errors import ShapeWarning, UsageError
from rnnguard.report.finding import Finding
from rnnguard.report.settings import Settings
from rnnguard.runtime.hooks.patches import start_checking, stop_if_unused
from rnnguard.runtime.session import session, settings_here
from rnnguard.runtime.state.layer_records import LAYER_CLASSES
from rnnguard.runtime.state.listener import Guard
from rnnguard.runtime.torch_private import module_key, modules_in, own_parameters, when_module_is_gone

M = TypeVar("M", bound=nn.Module)


class _Guard(Guard):
    def __init__(self, model: nn.Module, settings: Settings, raises: bool, inputs: list[str] | None) -> None:
        super().__init__(settings)
        self.raises, self.inputs, self.site = raises, inputs, session.sites.user_site()
        self._model, self._pid = weakref.ref(model), os.getpid()
        self._is_model = any(isinstance(each, LAYER_CLASSES) or own_parameters(each) for each in modules_in(model))
        self._has_spoken = False
        self.coverage_log.count_steps_of(session.step_counter)
        when_module_is_gone(model, _end, module_key(model))  # or at exit

    def covers(self, layers: set[Hashable], running: set[int]) -> bool:
        model = self._model()
        return model is not None and any(
            module_key(module) in running or (isinstance(module, LAYER_CLASSES) and session.layers.of(module) in layers)
            for module in modules_in(model)
        )

    def warn(self, finding: Finding, aloud: bool) -> bool:
        is_new = self.collector.add(finding)
        if is_new and aloud and not finding.is_advice:
            warnings.warn_explicit(ShapeWarning(finding), ShapeWarning, finding.path, finding.line)
        return is_new

    def admit_gaps(self, is_ending: bool = False) -> None:
        """Say once what went unchecked. It is no warning, because `-W error` would make that an exception."""
        if self._has_spoken or session.watches or os.getpid() != self._pid:  # a watch has a summary of its own
            return
        results = self.collector.results(self.coverage_log.coverage())
        has_gaps = results.coverage.gaps() and self._is_model and (results.coverage.has_checked or is_ending)
        if (has_gaps or results.advice) and sys.stderr:
            self._has_spoken = True
            lines = [f"rnnguard: the guard set at {self.site} has {results.headline()}", *results.details()]
            with suppress(OSError, ValueError):
                print("\n  ".join(lines), file=sys.stderr)


def _end(key: int) -> None:
    """The collector may call this in the middle of anything, so torch is restored later."""
    if ended := session.guards.pop(key, None):
        ended.admit_gaps(is_ending=True)
    if not session.guards and not session.watches:
        session.start_afresh(is_active=False)


def guard(
    model: M,
    inputs: str | None = None,
    *,
    on_finding: Literal["raise", "warn"] = "raise",
    select: Selectors | None = None,
    ignore: Selectors | None = None,
) -> M:
    """Check a model, one recurrent or attention layer, or a loss module from now on, and return it unchanged.

    The loaders that feed it and the losses on its outputs are seen too. A proved mistake raises `ShapeError`, and an
    inferred one issues `ShapeWarning`; with `on_finding="warn"` both are warnings. `inputs` names the axes of the
    first argument, as in "batch time". Guarding a model again replaces its guard.
    """
    _require_something_to_guard(model)
    if on_finding not in ("raise", "warn"):
        raise UsageError(f'`on_finding` is "raise" or "warn", not {on_finding!r}')
    words = None if inputs is None else parse_axes(inputs)
    session.guards[module_key(model)] = _Guard(model, settings_here(select, ignore), on_finding == "raise", words)
    start_checking()
    return model


def unguard(model: M) -> M:
    """Stop checking a model, and return it. When no guard or watch is left, torch is as it was."""
    if not isinstance(model, nn.Module):
        raise UsageError(f"`unguard` takes an `nn.Module`, not a `{type(model).__name__}`")
    _end(module_key(model))
    stop_if_unused()
    return model


def _require_something_to_guard(model: object) -> None:
    if isinstance(model, type):
        raise UsageError(f"`guard` takes a model, not its class: use `guard({model.__name__}(...))`")
    if not isinstance(model, nn.Module):
        raise UsageError(
            f"`guard` takes an `nn.Module`, not a `{type(model).__name__}`; for other code, use `rnnguard.watch()`"
        )
    kinds = [kind for module in modules_in(model) for kind in type(module).__mro__]
    if any(kind in LAYER_CLASSES or kind.__module__ == nn.MSELoss.__module__ for kind in kinds):
        return
    if torch.jit.ScriptModule in kinds:
        raise UsageError("rnnguard cannot see inside TorchScript: guard the model before it is scripted or traced")
    if not any(map(own_parameters, modules_in(model))):
        raise UsageError(f"`{type(model).__name__}` has no weights and no loss: there is nothing to guard")
