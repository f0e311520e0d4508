"""What `rnnguard run` is to do, and what came of it. Both can cross to another process."""

import os
from dataclasses import dataclass
from pathlib import Path

from rnnguard.cli.options import ReportOptions
from rnnguard.launch import replaced_sources, script
from rnnguard.report.errors import UsageError
from rnnguard.report.results import Results
from rnnguard.report.settings import Settings
from rnnguard.report.suffixes import is_notebook


@dataclass(frozen=True)
class Job:
    options: ReportOptions
    target: str
    arguments: tuple[str, ...]
    is_module: bool
    max_steps: int | None
    explain: bool
    draft: dict[Path, bytes] | None = None  # run with these contents, and put back every file however the run ends
    result_file: Path | None = None  # for the process that waits for this one

    def settings(self) -> Settings:
        return self.options.settings(Path.cwd() if self.is_module else Path(self.target))

    def working_folder(self) -> Path:
        """A notebook runs in its own folder."""
        here, there = Path(os.path.realpath(".")), Path(os.path.realpath(os.path.dirname(self.target) or "."))
        return there if is_notebook(self.target) and not there.is_relative_to(here) else here

    def load(self) -> script.Program:
        if self.draft:
            replaced_sources.install(self.draft)
        if self.is_module:
            return script.load_module(self.target, self.arguments)
        content = (self.draft or {}).get(Path(os.path.realpath(self.target)))
        if is_notebook(self.target):
            return self._load_notebook(content)
        return script.load_script(self.target, self.arguments, content)

    def _load_notebook(self, content: bytes | None) -> script.Program:
        from rnnguard.launch import notebook
        from rnnguard.lint.project.notebooks import read_cells
        from rnnguard.lint.project.sources import Unreadable, read_bytes

        path = Path(os.path.abspath(self.target))
        try:
            cells = read_cells(path, content or read_bytes(path))
        except Unreadable as error:
            raise UsageError(f"cannot open {self.target}: {error}") from None
        if not cells:
            raise UsageError(f"{self.target} has no cell of Python code")
        return notebook.load_notebook(path, {each.cell or 0: each.text for each in cells}, self.arguments)


@dataclass(frozen=True)
class JobResult:
    results: Results
    failure: str  # how the script ended, as in "RuntimeError", unless it ended well
    steps: int
    step_of_last_finding: int
    notes: list[str]  # those of a summary that was not shown
    file_notes: list[str]  # on files that are not as they were
    has_lost_files: bool
