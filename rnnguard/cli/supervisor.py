"""One process of `rnnguard run`, from the script's first line to its end: watching it, and stopping it."""

import os
import signal
import sys
import threading
import time
import traceback
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from rnnguard.cli.job import Job
from rnnguard.cli.live_report import LiveReport, flush_standard_streams
from rnnguard.cli.run_summary import RunSummary
from rnnguard.launch import children, script, termination
from rnnguard.launch.files import unfinished
from rnnguard.launch.files.downloads import Ending
from rnnguard.launch.files.intercepting import as_ours
from rnnguard.launch.files.trial import Trial
from rnnguard.launch.first_import import when_imported
from rnnguard.launch.ranks import Ranks
from rnnguard.launch.run_state import RunFlag, RunState
from rnnguard.report.finding import Finding
from rnnguard.report.not_started import describe_failure

if TYPE_CHECKING:
    from rnnguard.experiments.explain.layers import LayerLog
    from rnnguard.runtime.watching import Report, Watch

# How a forked child stops the run. Not SIGUSR1 or SIGUSR2, on which cluster jobs save a checkpoint.
_STOP_SIGNAL = getattr(signal, "SIGVTALRM", 0)  # Windows has neither it nor fork


class Supervisor:
    def __init__(self, job: Job) -> None:
        self._job, self._program, self._settings = job, job.load(), job.settings()
        self._max_steps = job.max_steps
        self._pid = os.getpid()
        self._folder = job.working_folder()
        self._state = RunState(Ranks.from_environment())
        self._output = LiveReport(job.options, self._state)
        self._summary = RunSummary(job, self._settings, self._state, self._output)
        self._trial: Trial | None = None
        self._watch: Watch | None = None
        self._report: Report | None = None
        self._recorder: LayerLog | None = None
        self._watching_main_thread = True
        self._ending = threading.Lock()  # taken for good by the one thread that ends the run

    def run(self) -> NoReturn:
        try:
            self._prepare()
            ending, status = self._run_script()
        except BaseException:  # ours, such as a module that cannot be run, or a second Ctrl-C
            if self._trial and os.getpid() == self._pid:
                self._ending.acquire()
                self._end_trial(Ending.CUT_OFF)
                self._output.announce(self._state.take_file_notes())
            raise

        if os.getpid() == self._pid:  # not a forked child that ran on to the script's last line
            self._ending.acquire()
            self._note_ending(ending, status)
            if self._trial:
                number = signal.SIGINT if isinstance(ending, KeyboardInterrupt) else None
                self._exit_trial(status, self._kind_of(ending), number)
            status = self._summary.conclude(status)
        self._output.close()
        if isinstance(ending, KeyboardInterrupt):
            script.exit_interrupted()
        sys.exit(status)

    def _run_script(self) -> tuple[BaseException | None, int]:
        ending = self._program()
        if isinstance(ending, Exception):
            self._stop_watching(ending)  # which diagnoses it
        status = script.show_ending(ending)
        script.wind_down()
        self._stop_watching(None)
        self._share()
        return ending, status

    def _prepare(self) -> None:
        if self._max_steps:
            self._begin_trial()
        elif self._state.set_flag(RunFlag.BEGUN):
            self._output.announce(unfinished.reminders(self._folder))
        script.hide_our_frames_in_threads()
        children.when_a_fork_ends(self._share)
        children.when_one_is_spawned(lambda: self._state.skip("processes started by spawn or forkserver"))
        when_imported("torch", self._after_torch_import)

    def _begin_trial(self) -> None:
        self._trial = Trial(self._folder, self._state.ranks, self._output.path, self._stop_before_changing)
        self._trial.start()
        termination.when_terminated(self._on_termination)
        if _STOP_SIGNAL:
            signal.signal(_STOP_SIGNAL, lambda *_: self._ending.locked() or self._stop())

    def _on_termination(self, number: int) -> None:
        if self._ending.acquire(blocking=False):
            self._summary.failure = signal.Signals(number).name
            self._share()
            self._state.skip(f"the rest of the script, which was ended by {self._summary.failure}")
            self._state.set_flag(RunFlag.STOPPED)
            self._exit_trial(128 + number, Ending.CUT_OFF, number)

    def _after_torch_import(self, _: ModuleType) -> None:
        self._state.set_flag(RunFlag.TORCH_IMPORTED)
        try:
            self._start_watching()
        except Exception as error:  # it would come out of the script's own `import torch`
            self._state.fail_to_start(describe_failure(error))
            self._output.refresh()
            if self._max_steps:  # with nothing to count its steps, it would train to the end
                self._stop()

    def _start_watching(self) -> None:
        from rnnguard.runtime.session import session
        from rnnguard.runtime.watching import Watch

        session.axes_log = self._summary.axes
        watch = Watch(self._settings, on_finding=self._on_finding, on_step=self._after_step, contracts_raise=True)
        self._report, self._watch = watch.__enter__(), watch
        self._summary.was_watched = True
        self._watching_main_thread = threading.current_thread() is threading.main_thread()
        if not self._watching_main_thread:
            self._state.skip("the main thread, because another thread was the first to import torch")
        if self._job.explain:
            from rnnguard.experiments.explain.layers import LayerLog

            self._recorder = LayerLog().__enter__()

    def _stop_watching(self, error: Exception | None) -> None:
        self._show_explanation()
        watch, self._watch = self._watch, None
        if watch is None or not self._watching_main_thread:  # only the thread that entered it can leave it
            return
        if error is None:
            watch.__exit__(None, None, None)
        else:
            watch.__exit__(type(error), error, error.__traceback__)

    def _on_finding(self, finding: Finding) -> None:
        self._share()
        self._summary.step_of_last_finding = self._report.steps if self._report else 0
        self._output.add(finding)

    def _share(self) -> None:
        """Tell the other processes what this one has seen, besides its findings."""
        if self._report is None:
            return
        with self._output.never_raising(), self._state.locked():
            for advice in list(self._report.advice):
                self._state.add(advice)
            self._state.cover(self._report.coverage, os.getpid())
            self._state.count_steps(self._report.steps)
            if self._report.has_evaluated:
                self._state.set_flag(RunFlag.EVALUATED)

    def _after_step(self, steps: int) -> None:
        self._show_explanation()
        if self._trial:
            self._trial.after_step()
        if self._max_steps and steps >= self._max_steps:
            self._state.set_flag(RunFlag.LIMIT_REACHED)
            self._stop()
        if steps.bit_count() == 1:  # ever more rarely, in case this process is killed
            self._share()
            self._output.refresh()

    def _show_explanation(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder is not None:
            recorder.__exit__(None, None, None)
            if self._state.set_flag(RunFlag.EXPLAINED):
                self._output.say(f"{recorder.explanation()}\n\n")

    def _note_ending(self, ending: BaseException | None, status: int) -> None:
        self._summary.failure = f"exit status {status}" if status else ""
        if ending is not None and not isinstance(ending, SystemExit):
            self._summary.failure = type(ending).__name__
            self._state.skip(f"the rest of the script, which ended with {type(ending).__name__}")
        if isinstance(ending, KeyboardInterrupt):
            self._state.set_flag(RunFlag.STOPPED)

    def _kind_of(self, ending: BaseException | None) -> Ending:
        """Once a layer has run, the data is ready."""
        if ending is None or isinstance(ending, SystemExit) or (self._report and self._report.coverage.layers):
            return Ending.CLEAN
        return Ending.CUT_OFF if isinstance(ending, KeyboardInterrupt | OSError) else Ending.FAILED

    def _stop_before_changing(self, what: str) -> NoReturn:
        self._state.skip(f"the rest of the script, which was stopped since we could not keep the original of {what}")
        self._state.set_flag(RunFlag.FILE_AT_RISK)
        self._summary.failure = f"a change to a file whose original could not be kept: {what}"
        self._stop()

    def _stop(self) -> NoReturn:
        """End the process here. Any exception would run `except`, `finally` and atexit code that saves the model."""
        try:
            self._share()
            self._state.set_flag(RunFlag.STOPPED)
        finally:
            if os.getpid() != self._pid:
                self._have_parent_stop()
            self._ending.acquire()
            self._exit_trial(0, Ending.CLEAN if RunFlag.LIMIT_REACHED in self._state.flags else Ending.CUT_OFF)

    def _exit_trial(self, script_status: int, ending: Ending, signal_number: int | None = None) -> NoReturn:
        """The interpreter is not left to shut down, because its finalizers would write to the restored files."""
        status = 2
        try:
            self._end_trial(ending)
            status = self._summary.conclude(script_status)
            if not script_status:  # a rank that left early would break the others' last collective
                self._state.wait_until_all_finish()
        except Exception:
            fault = [*traceback.format_exc().splitlines(), "this is a fault in rnnguard, not in your code"]
            self._output.announce([*self._state.take_file_notes(), *fault])
        finally:
            flush_standard_streams(replaced_too=False)
            if signal_number:
                termination.die_of(signal_number)
            os._exit(status)

    def _end_trial(self, ending: Ending) -> None:
        assert self._trial is not None
        termination.ignore_signals()
        with as_ours():  # a stream of the script's own may open a file, and nothing may stop us a second time
            flush_standard_streams()
        self._output.may_flush_script = False
        self._trial.freeze()
        files = self._trial.end(ending)
        if files:
            self._state.add_file_notes(files.notes())
        if files and files.lost:
            self._state.set_flag(RunFlag.FILE_LOST)

    def _have_parent_stop(self) -> NoReturn:
        """Were this forked child just to exit, its parent would go on to save the model."""
        flush_standard_streams()
        os.kill(self._pid, _STOP_SIGNAL)
        while os.getppid() == self._pid:
            time.sleep(0.05)
        os._exit(0)
