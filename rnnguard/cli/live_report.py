"""The report of `rnnguard run`, which grows while the script runs."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rnnguard import rules
from rnnguard.cli.options import ReportOptions
from rnnguard.launch.files.intercepting import as_ours
from rnnguard.launch.run_state import RunState
from rnnguard.report.errors import UsageError
from rnnguard.report.file import ReportFile
from rnnguard.report.finding import Finding
from rnnguard.report.formats import render, render_finding, render_summary
from rnnguard.report.terminal import printable, wants_colour


class LiveReport:
    """Shows each finding as it is made, and keeps the report file current in case the process is killed."""

    def __init__(self, options: ReportOptions, state: RunState) -> None:
        self.failed = False  # to write the report file
        self._state = state
        self._format = options.output_format
        # The script may change directory, and replace, close or redirect its stderr.
        self.root = Path.cwd()
        stderr = os.dup(2) if sys.stderr else os.devnull
        encoding = getattr(sys.stderr, "encoding", None)
        self._stderr = open(stderr, "w", encoding=encoding, errors="backslashreplace")  # noqa: SIM115
        self._file = _report_file(options.output_file, state.ranks.first) if options.output_file else None
        self.path = self._file.path if self._file else None
        self._quiet = options.is_quiet
        self._shown_as = self._format if self._file is None and not self._quiet else "text"
        self.may_flush_script = True  # its own streams may wait for a thread that has been stopped
        self.unsaid: list[str] = []
        self._rewrite()

    def add(self, finding: Finding) -> None:
        with self.never_raising(), self._state.locked():
            if self._state.add(finding):
                self.say(render_finding(finding, self._shown_as, colour=wants_colour(self._stderr), root=self.root))
                self._rewrite()

    def refresh(self) -> None:
        with self.never_raising():
            self._rewrite()

    def say(self, text: str) -> None:
        if self._quiet:
            return
        # On a terminal the blank line goes first, because a progress bar may have left the cursor in mid-line.
        self._write("\n" + text.rstrip("\n") + "\n" if self._stderr.isatty() else text)

    def announce(self, notes: Sequence[str]) -> None:
        """Say something now, outside the summary."""
        self.unsaid += notes
        if notes:
            self.say("".join(f"rnnguard: {printable(note)}\n" for note in notes))

    def summarise(self, notes: Sequence[str]) -> None:
        """Call it once, with the run's state locked. `notes` are about the run and not about the code."""
        if self._quiet:
            self._write(with_notes(self._rendered(), self._format, [*self.unsaid, *notes]))
            return
        summary = render_summary(self._state.results(), self._shown_as, root=self.root)
        self.say(summary + "".join(f"  {printable(note)}\n" for note in notes))
        if self._file and not self._file.rewritable:
            with self.never_raising():
                self._file.write(self._rendered())

    def close(self) -> None:
        with suppress(OSError):
            self._stderr.close()

    def _rewrite(self) -> None:
        if self._file and self._file.rewritable:
            with self._state.locked(), as_ours():
                self._file.write(self._rendered())

    def _rendered(self) -> str:
        return render(self._state.results(), self._format, rules.catalogue(), root=self.root)

    def _write(self, text: str) -> None:
        flush_standard_streams(self.may_flush_script)  # so that a shared log keeps the order of events
        with suppress(OSError, ValueError):
            self._stderr.write(text)
            self._stderr.flush()

    @contextmanager
    def never_raising(self) -> Iterator[None]:
        """A full disk is no reason to stop someone's training."""
        try:
            yield
        except (OSError, UsageError) as error:
            if not self.failed:
                self._write(f"rnnguard: {error}\n")
            self.failed = True


def flush_standard_streams(replaced_too: bool = True) -> None:
    for stream in (*(sys.stdout, sys.stderr) * replaced_too, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):  # the script may have put anything there
            stream.flush()  # type: ignore[union-attr]


def _report_file(path: Path, first_rank: int) -> ReportFile:
    """Ranks that cannot share their state with rank 0, such as those on another machine, get a file of their own."""
    file = ReportFile(path)
    return ReportFile(path.with_stem(f"{path.stem}.rank{first_rank}")) if first_rank and file.rewritable else file


def with_notes(document: str, format: str, notes: list[str]) -> str:
    if not notes:
        return document
    extra = {"properties": {"notes": notes}} if format == "sarif" else {"notes": notes}
    return json.dumps(json.loads(document) | extra, indent=2) + "\n"
