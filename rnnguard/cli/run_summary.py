"""What `rnnguard run` says once the script has ended, and its exit status."""

import linecache
import os
import pickle
from pathlib import Path

from rnnguard.algebra.axes_log import AxesLog
from rnnguard.cli.job import Job, JobResult
from rnnguard.cli.live_report import LiveReport
from rnnguard.launch.files.intercepting import as_ours
from rnnguard.launch.run_state import RunFlag, RunState
from rnnguard.report.annotated import render_axes
from rnnguard.report.cells import filename_of
from rnnguard.report.installed import is_installed
from rnnguard.report.settings import Settings
from rnnguard.report.terminal import count


class RunSummary:
    def __init__(self, job: Job, settings: Settings, state: RunState, output: LiveReport) -> None:
        self._job, self._settings, self._state, self._output = job, settings, state, output
        self._options, self._max_steps = job.options, job.max_steps
        self._script = Path(os.path.abspath(job.target))  # the script may change directory
        self.axes = AxesLog() if job.options.show_axes and job.draft is None else None
        self.was_watched = False
        self.failure = ""  # how the script ended, unless it ended well
        self.step_of_last_finding = 0

    def conclude(self, script_status: int) -> int:
        """The last rank to end speaks for all, and so does one that failed. Returns the exit status."""
        state = self._state
        with state.locked():
            state.finish()
            is_last = state.all_finished
            if is_last or script_status:
                self._summarise()
            results = state.results()
        # torchrun kills every rank once one fails, so only the last may fail on our account.
        if RunFlag.FILE_LOST in state.flags and (script_status or is_last):
            return 2
        if script_status or not is_last:
            return script_status
        has_failed = self._output.failed or state.failure_to_start or RunFlag.FILE_AT_RISK in state.flags
        status = 2 if has_failed else self._options.exit_status(results, self._settings.strict)
        if status:
            state.wait_until_others_exit()
        return status

    def _summarise(self) -> None:
        flags = self._state.flags
        file_notes = self._state.take_file_notes()
        self._read_source()
        if RunFlag.LIMIT_REACHED in flags and RunFlag.EVALUATED not in flags:
            self._state.skip("evaluation, which the script had not reached when --max-steps stopped it")
        notes = [*self._notes_on_progress(), *file_notes]
        if not self._state.set_flag(RunFlag.SUMMARISED):
            self._output.announce(file_notes)
        elif not (self._job.result_file and self._options.is_quiet):  # or the parent writes the one document
            self._show_axes()
            self._output.summarise(notes)
        self._output.refresh()
        self._tell_parent(notes, file_notes)

    def _read_source(self) -> None:
        ran = self._state.results()
        if ran.findings or self.failure or not self._script.is_file() or not self.was_watched:
            return
        from rnnguard.cli.source_reading import read_source  # a run that has findings does not pay for the linter

        with as_ours():
            read = read_source(self._job, self._script, self._settings, ran.coverage)
        for finding in read.findings:
            self._output.add(finding)
        self._state.cover(read.coverage)

    def _show_axes(self) -> None:
        if self.axes:
            own = {place: axes for place, axes in self.axes.entries().items() if not is_installed(place.path)}
            self._output.say(render_axes(own, lambda place: linecache.getlines(filename_of(place)), self._output.root))

    def _tell_parent(self, notes: list[str], file_notes: list[str]) -> None:
        if self._job.result_file is None or self._state.failure_to_start:
            return
        result = JobResult(
            self._state.results(),
            self.failure,
            self._state.steps,
            self.step_of_last_finding,
            [*self._output.unsaid, *notes],
            file_notes,
            RunFlag.FILE_LOST in self._state.flags,
        )
        with as_ours():
            self._job.result_file.write_bytes(pickle.dumps(result))

    def _notes_on_progress(self) -> list[str]:
        flags = self._state.flags
        if RunFlag.TORCH_IMPORTED not in flags:
            return ["the script never imported torch"]
        if self._max_steps and RunFlag.LIMIT_REACHED in flags:
            return [f"stopped after {count(self._max_steps, 'step')}, as --max-steps asks"]
        if self._max_steps and RunFlag.STOPPED not in flags:
            return [f"--max-steps was not reached: the script made {count(self._state.steps, 'step')}"]
        return []
