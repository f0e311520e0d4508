"""Waiting for a program to import torch. No torch.

Importing it ourselves would be too early: scripts set CUDA_VISIBLE_DEVICES or OMP_NUM_THREADS first.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_torch_is_imported(callback: Callable[[], None]) -> None:
    """Call `callback` once, at the end of the import that brings torch in, or now if that is past."""
    if "torch" in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _Finder(callback))


class _Finder:
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._depth = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # When it is one of our own modules that imports torch, the callback must wait for that module too.
        if name != "torch" and not name.startswith("rnnguard."):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec

    def load(self, loader: Any, module: ModuleType) -> None:
        self._depth += 1
        try:
            loader.exec_module(module)
        finally:
            self._depth -= 1
        if self._depth == 0 and "torch" in sys.modules and self in sys.meta_path:
            sys.meta_path.remove(self)
            self._callback()


class _Loader:
    """Stands in for a module's real loader until the module is executed."""

    def __init__(self, spec: ModuleSpec, finder: _Finder) -> None:
        self._spec, self._real, self._finder = spec, spec.loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._real
        self._finder.load(self._real, module)
