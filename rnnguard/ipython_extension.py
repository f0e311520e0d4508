"""`%load_ext rnnguard`: every later cell is watched, and its findings appear under it."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from rnnguard import rules
from rnnguard.launch.first_import import when_imported
from rnnguard.report.finding import Finding
from rnnguard.report.not_started import describe_failure
from rnnguard.report.picture import can_show_images, show_image
from rnnguard.report.results import Results
from rnnguard.report.settings import load_settings
from rnnguard.report.text import render_concise, render_text
from rnnguard.runtime.notebook_findings import NotebookSymptomFilter
from rnnguard.runtime.tracebacks import hide_our_frames

if TYPE_CHECKING:
    from rnnguard.runtime.watching import Report, Watch


class _Extension:
    def __init__(self) -> None:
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
        from rnnguard.runtime.watching import Watch

        watch = Watch(self._settings, on_finding=_show, contracts_raise=True)
        watch.symptom_filter = self._symptom_filter
        # The watches overlap, because what is known of tensors is forgotten when none is open.
        earlier, self._open = self._open, (watch, watch.__enter__())
        if earlier:
            earlier[0].__exit__(None, None, None)

    def after_cell(self, result: Any) -> None:
        if self._open is None:
            return
        from rnnguard.runtime.faults import isolated
        from rnnguard.runtime.misuse import diagnose

        if error := getattr(result, "error_in_exec", None):
            isolated(diagnose, error)
            hide_our_frames(error)  # from `%debug` and `%tb`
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
            self._open[0].__exit__(None, None, None)
            self._open = None


_LOADED: WeakKeyDictionary[Any, _Extension] = WeakKeyDictionary()


def load_ipython_extension(shell: Any) -> None:
    _LOADED[shell] = extension = _Extension()
    shell.events.register("post_run_cell", extension.after_cell)


def unload_ipython_extension(shell: Any) -> None:
    extension = _LOADED.pop(shell)
    shell.events.unregister("post_run_cell", extension.after_cell)
    extension.close()


def _show(finding: Finding) -> None:
    if finding.picture and can_show_images():
        _say(render_text(replace(finding, picture=None)))
        show_image(finding.picture)
    else:
        _say(render_text(finding) + "\n")


def _say(text: str) -> None:
    sys.stdout.flush()  # so that the cell's output keeps its order
    print(text, file=sys.stderr, flush=True)
