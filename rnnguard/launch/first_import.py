"""Waiting for a program to import a module.

Importing torch ourselves would be too early: scripts set CUDA_VISIBLE_DEVICES or OMP_NUM_THREADS first.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]


def when_imported(name: str, callback: Callback) -> None:
    """Call `callback` once with the module, before its importer gets it, or now if that is past."""
    if name in sys.modules:
        callback(sys.modules[name])
        return
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.waiting.setdefault(name, []).append(callback)


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callback]] = {}
        self._loaded: list[str] = []
        self._ours_loading = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # When it is one of our own modules that imports torch, the callback must wait for that module too.
        if name not in self.waiting and not (name.startswith("rnnguard.") and "torch" in self.waiting):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec

    def load(self, name: str, loader: Any, module: ModuleType) -> None:
        is_ours = name not in self.waiting
        self._ours_loading += is_ours
        try:
            loader.exec_module(module)
        finally:
            self._ours_loading -= is_ours
        if not is_ours:
            self._loaded.append(name)
        while self._loaded and not self._ours_loading:
            loaded = self._loaded.pop()
            for callback in self.waiting.pop(loaded, ()):
                callback(sys.modules.get(loaded, module))


class _Loader:
    """Stands in for a module's real loader until the module is executed."""

    def __init__(self, spec: ModuleSpec, finder: _Finder) -> None:
        self._spec, self._real, self._finder = spec, spec.loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._real
        self._finder.load(self._spec.name, self._real, module)


_FINDER = _Finder()
