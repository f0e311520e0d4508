"""`%load_ext rnnguard`: every later cell is watched, and its findings appear under it."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from rnnguard import rules
from rnnguard.launch.first_import import when_imported
from rnnguard.launch.magic_bodies import MagicBodies
from rnnguard.report.cells import note_number
from rnnguard.report.finding import Finding
from rnnguard.report.not_started import describe_failure
from rnnguard.report.picture import can_show_images, show_image
from rnnguard.report.results import Results
from rnnguard.report.settings import load_settings
from rnnguard.report.text import render_concise, render_text
from rnnguard.runtime.notebook_axes import NotebookAxes
from rnnguard.runtime.notebook_findings import NotebookSymptomFilter
from rnnguard.runtime.tracebacks import hide_our_frames

if TYPE_CHECKING:
    from rnnguard.runtime.watching import Report, Watch


class _Extension:
    def __init__(self, is_captured: Callable[[], bool] = lambda: False) -> None:
        self._is_captured = is_captured
        self._held: list[Finding] = []  # until `%%capture` ends, which would swallow them
        self.axes = NotebookAxes()
        self._settings = load_settings(rules.catalogue(), Path.cwd())
        self._open: tuple[Watch, Report] | None = None
        self._symptom_filter = NotebookSymptomFilter(self._settings)
        self._last_summary = ""
        self._is_loaded = True
        # Importing torch here would come before a later cell sets CUDA_VISIBLE_DEVICES.
        when_imported("torch", lambda _: self._start())

    def _start(self) -> None:
        try:
            if self._is_loaded:
                self._watch_afresh()
        except Exception as error:  # it would come out of the cell's own `import torch`
            _say(f"rnnguard: nothing is checked, because it could not start: {describe_failure(error)}")

    def _watch_afresh(self) -> None:
        """Each cell has its own watch, so that running it again shows its findings again."""
        from rnnguard.runtime.session import session
        from rnnguard.runtime.watching import Watch

        session.axes_log = self.axes.log
        watch = Watch(self._settings, on_finding=self._announce, contracts_raise=True)
        watch.symptom_filter = self._symptom_filter
        # The watches overlap, because what is known of tensors is forgotten when none is open.
        earlier, self._open = self._open, (watch, watch.__enter__())
        if earlier:
            earlier[0].__exit__(None, None, None)

    def _announce(self, finding: Finding) -> None:
        if self._is_captured():
            self._held.append(finding)
        else:
            _show(finding)

    def after_cell(self, result: Any) -> None:
        if self._open is None:
            return
        from rnnguard.runtime.faults import isolated
        from rnnguard.runtime.misuse import diagnose

        if error := getattr(result, "error_in_exec", None):
            isolated(diagnose, error)
            hide_our_frames(error)  # from `%debug` and `%tb`
        if self._is_captured():  # its body runs as a cell inside the real one
            return
        while self._held:
            _show(self._held.pop(0))
        isolated(self.axes.tidy)
        watch, report = self._open
        watch.finish_experiments()
        standing = self._symptom_filter.end_cell(report.findings)
        if report.coverage.layers or report.findings or report.advice:
            results = Results((*report.findings, *standing), tuple(report.advice), report.coverage)
            earlier = [f"still stands, from an earlier cell: {render_concise(finding)}" for finding in standing]
            summary = "\n  ".join([f"rnnguard: {results.headline()}", *earlier, *results.details()])
            if summary != self._last_summary or report.findings:
                _say(summary)
            self._last_summary = summary
        self._watch_afresh()

    def close(self) -> None:
        self._is_loaded = False
        if self._open:
            from rnnguard.runtime.session import session

            session.axes_log = None
            self._open[0].__exit__(None, None, None)
            self._open = None


class _Attachment:
    """All that loading the extension changes in a shell."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._compiler = shell, shell.compile
        self._extension = _Extension(lambda: "capture" in self._bodies.running)
        self._bodies = MagicBodies(shell)
        self._cell_id: str | None = None
        self._cache, self._compiler.cache = self._compiler.cache, self._name_cell
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._extension.after_cell)
        shell.register_magic_function(self._magic, "line", "rnnguard")

    def close(self) -> None:
        self._shell.magics_manager.magics["line"].pop("rnnguard", None)
        self._shell.events.unregister("post_run_cell", self._extension.after_cell)
        self._shell.events.unregister("pre_run_cell", self._before_cell)
        self._compiler.cache = self._cache
        self._bodies.close()
        self._extension.close()

    def _before_cell(self, info: Any) -> None:
        self._cell_id = getattr(info, "cell_id", None)  # since IPython 8.3, and only some editors send one

    def _name_cell(self, python: str, number: int = 0, *args: Any, **kwargs: Any) -> str:
        filename: str = self._cache(python, number, *args, **kwargs)
        note_number(filename, number)
        cell_id, self._cell_id = self._cell_id, None
        self._extension.axes.start_cell(filename, cell_id)
        return filename

    def _magic(self, line: str) -> None:
        """`%rnnguard axes` shows the cells that have run, with each tensor's axes beside its line."""
        from IPython.core.error import UsageError

        if line.partition("#")[0].split() != ["axes"]:
            raise UsageError("`%rnnguard` takes one word: write `%rnnguard axes`")
        nothing = "rnnguard: no cell has made a tensor with axes since `%load_ext rnnguard`; run your cells again"
        print(self._extension.axes.render().rstrip() or nothing)


_LOADED: WeakKeyDictionary[Any, _Attachment] = WeakKeyDictionary()


def load_ipython_extension(shell: Any) -> None:
    _LOADED[shell] = _Attachment(shell)


def unload_ipython_extension(shell: Any) -> None:
    _LOADED.pop(shell).close()


def _show(finding: Finding) -> None:
    if finding.picture and can_show_images():
        _say(render_text(replace(finding, picture=None)))
        show_image(finding.picture)
    else:
        _say(render_text(finding) + "\n")


def _say(text: str) -> None:
    sys.stdout.flush()  # so that the cell's output keeps its order
    print(text, file=sys.stderr, flush=True)
