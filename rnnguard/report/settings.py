"""`[tool.rnnguard]` and the flags that override it: which findings are reported."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnnguard.report.catalogue import Catalogue, Selection, Selectors, matching_codes
from rnnguard.report.errors import UsageError
from rnnguard.report.finding import Finding
from rnnguard.report.suppression import is_suppressed

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_KEYS = ("select", "extend-select", "ignore", "exclude", "per-file-ignores", "strict")


@dataclass(frozen=True)
class Settings:
    selection: Selection
    root: Path  # globs are relative to it
    exclude: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, frozenset[str]], ...] = ()  # a glob, and the codes switched off under it
    strict: bool = False  # what went unchecked fails too

    def reported(self, finding: Finding, source: str | None = None) -> Finding | None:
        """The finding as it is to be reported, if it is. `source` is the text of its file or cell."""
        if not self.is_on(finding.code, finding.path) or is_suppressed(finding, source):
            return None
        is_named = finding.is_advice and finding.code in self.selection.named
        return replace(finding, severity="warning") if is_named else finding

    def is_on(self, code: str, path: str | Path) -> bool:
        """Whether a rule is reported in this file."""
        ignoring = [glob for glob, codes in self.per_file_ignores if code in codes]
        return code in self.selection.enabled and not self._matches(ignoring, path)

    def excludes(self, path: str | Path) -> bool:
        """Whether `exclude` covers this file or directory."""
        return self._matches(self.exclude, path)

    def selecting(
        self,
        catalogue: Catalogue,
        *,
        select: Selectors | None = None,
        extend_select: Selectors | None = None,
        ignore: Selectors | None = None,
    ) -> "Settings":
        """These settings, overridden as by the flags of the same names."""
        return replace(self, selection=self.selection.changed(catalogue, select, extend_select, ignore))

    def _matches(self, globs: Sequence[str], path: str | Path) -> bool:
        if not globs:
            return False
        # The root is resolved; a path may reach it through a link, or be a link that leads out of it.
        spellings = (Path(spelled(path)) for spelled in (os.path.abspath, os.path.realpath))
        inside = next((each.relative_to(self.root) for each in spellings if each.is_relative_to(self.root)), None)
        relative = Path(Path(path).name) if inside is None else inside
        names = [relative.as_posix() + ("/" if os.path.isdir(path) else "")]
        names += [f"{parent.as_posix()}/" for parent in relative.parents[:-1]]
        return relative != Path() and any(_compiled(glob).match_file(name) for glob in globs for name in names)


def load_settings(
    catalogue: Catalogue,
    start: Path,
    *,
    config: str | Path | None = None,
    select: Selectors | None = None,
    extend_select: Selectors | None = None,
    ignore: Selectors | None = None,
) -> Settings:
    """Read `config`, or else the nearest pyproject.toml at or above `start` with our table; then apply the flags."""
    start = Path(os.path.realpath(start))
    settings = Settings(Selection(frozenset(rule.code for rule in catalogue)), start)
    if not os.path.isdir(start):
        settings = replace(settings, root=start.parent)
    candidates = [Path(config)] if config else [folder / "pyproject.toml" for folder in (start, *start.parents)]
    for file in candidates:
        try:
            table = _named_table(file) if config else _table_if_any(file)
            if table is not None:
                settings = _configured(replace(settings, root=file.parent.resolve()), table, catalogue)
                break
        except UsageError as error:
            raise UsageError(f"{file}: {error}") from None
    return settings.selecting(catalogue, select=select, extend_select=extend_select, ignore=ignore)


def _table_if_any(file: Path) -> Any:
    try:
        content = file.read_bytes()
    except OSError:
        return None
    # Someone else's broken file is not our business. Without its NULs, UTF-16 gets as far as a clear error.
    return _our_table(_parse(content)) if b"rnnguard" in content.replace(b"\0", b"") else None


def _named_table(file: Path) -> Any:
    try:
        document = _parse(file.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read it: {error.strerror}") from None
    table = _our_table(document)
    if table is not None:
        return table
    return {} if file.name == "pyproject.toml" else document


def _our_table(document: dict[str, Any]) -> Any:
    tools = document.get("tool")
    return tools.get("rnnguard") if isinstance(tools, dict) else None


def _parse(content: bytes) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError("TOML must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"not valid TOML: {error}") from None


def _configured(settings: Settings, table: Any, catalogue: Catalogue) -> Settings:
    if not isinstance(table, dict):
        raise UsageError("`tool.rnnguard` must be a table")
    for key in table:
        if key not in _KEYS:
            raise UsageError(f"unknown key {key!r}; the keys are {', '.join(_KEYS)}")
    per_file = table.get("per-file-ignores", {})
    if not isinstance(per_file, dict):
        raise UsageError("`per-file-ignores` must be a table from globs to lists of rules")
    strict = table.get("strict", False)
    if not isinstance(strict, bool):
        raise UsageError(f"'strict' must be true or false, not {strict!r}")
    lists = {key: _strings(key, value) for key, value in table.items() if key not in ("per-file-ignores", "strict")}
    for glob in (*lists.get("exclude", ()), *per_file):
        _compiled(glob)
    settings = replace(
        settings,
        strict=strict,
        exclude=lists.get("exclude", ()),
        per_file_ignores=tuple(
            (glob, matching_codes(catalogue, _strings(glob, rules))) for glob, rules in per_file.items()
        ),
    )
    return settings.selecting(
        catalogue, select=lists.get("select"), extend_select=lists.get("extend-select"), ignore=lists.get("ignore")
    )


def _strings(key: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        return (value,)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return tuple(value)
    raise UsageError(f"{key!r} must be a list of strings, not {value!r}")


@cache
def _compiled(glob: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to import, and most projects have no globs

    if glob.startswith("!"):
        raise UsageError(f"the glob {glob!r} is negated, which is not supported")
    try:
        return GitIgnoreSpec.from_lines([glob.removeprefix(".") if glob.startswith("./") else glob])
    except (ValueError, re.error):
        raise UsageError(f"{glob!r} is not a valid glob") from None
