"""`rnnguard run`: an unchanged script, watched."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from rnnguard.cli import HandOver
from rnnguard.cli.live_report import LiveReport, flush_standard_streams
from rnnguard.cli.options import ReportOptions, report_options
from rnnguard.launch import script
from rnnguard.launch.first_import import when_torch_is_imported
from rnnguard.launch.ledger import Ledger
from rnnguard.report.results import Results
from rnnguard.report.settings import Settings
from rnnguard.report.terminal import count

if TYPE_CHECKING:
    from rnnguard.probing.recording import Recorder
    from rnnguard.runtime.watching import Report, Watch

# How a forked child stops the run. Not SIGUSR1 or SIGUSR2, on which cluster jobs save a checkpoint.
_STOP_SIGNAL = getattr(signal, "SIGVTALRM", 0)  # Windows has neither it nor fork


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT names a module, as in `python -m`.")
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="End the process after N optimizer steps. None of the script's later code runs.",
)
@click.option("--explain", is_flag=True, help="Show each layer's axes in the first training step.")
@report_options
@click.argument("target", metavar="SCRIPT")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def run(
    options: ReportOptions,
    is_module: bool,
    max_steps: int | None,
    explain: bool,
    target: str,
    arguments: tuple[str, ...],
) -> None:
    """Run SCRIPT as python would, and report its shape mistakes on stderr.

    Options go before SCRIPT; everything after it is the script's.
    """
    program = script.load_module(target, arguments) if is_module else script.load_script(target, arguments)
    settings = options.settings(Path.cwd() if is_module else Path(target))
    supervisor = _Supervisor(options, settings, max_steps, explain)
    raise HandOver(lambda: supervisor.run(program))


class _Supervisor:
    def __init__(self, options: ReportOptions, settings: Settings, max_steps: int | None, explain: bool) -> None:
        self._options, self._settings, self._max_steps, self._explain = options, settings, max_steps, explain
        self._pid = os.getpid()
        self._ledger = Ledger()
        self._output = LiveReport(options, self._ledger)
        self._watch: Watch | None = None
        self._report: Report | None = None
        self._recorder: Recorder | None = None
        self._watching_main_thread = True
        self._fault: str | None = None

    def run(self, program: script.Program) -> NoReturn:
        script.hide_our_frames_in_threads()
        if self._max_steps and _STOP_SIGNAL:
            signal.signal(_STOP_SIGNAL, lambda *_: self._halt())
        when_torch_is_imported(self._after_torch_import)

        ending = program()
        if isinstance(ending, Exception):
            self._stop_watching(ending)  # which diagnoses it
        status = script.show_ending(ending)
        script.wind_down()
        self._stop_watching(None)

        if os.getpid() == self._pid:  # not a forked child that ran on to the script's last line
            status = self._conclude(status)
        self._output.close()
        if isinstance(ending, KeyboardInterrupt):
            script.exit_interrupted()
        sys.exit(status)

    def _after_torch_import(self) -> None:
        try:
            self._start_watching()
        except Exception as error:  # it would come out of the script's own `import torch`
            self._fault = repr(error)

    def _start_watching(self) -> None:
        from rnnguard.runtime.watching import Watch

        self._watching_main_thread = threading.current_thread() is threading.main_thread()
        watch = Watch(self._settings, on_finding=self._output.add, on_step=self._after_step, contracts_raise=True)
        self._report, self._watch = watch.__enter__(), watch
        if self._explain:
            from rnnguard.probing.recording import Recorder

            self._recorder = Recorder().__enter__()

    def _stop_watching(self, error: Exception | None) -> None:
        self._show_explanation()
        watch, self._watch = self._watch, None
        if watch is None or not self._watching_main_thread:  # only the thread that entered it can leave it
            return
        if error is None:
            watch.__exit__(None, None, None)
        else:
            watch.__exit__(type(error), error, error.__traceback__)

    def _after_step(self, steps: int) -> None:
        self._show_explanation()
        if self._max_steps is None or steps < self._max_steps:
            return
        if os.getpid() != self._pid:
            # Were this forked child just to exit, its parent would go on to save the model.
            with self._ledger.locked():
                self._summarise(stopped=True)
            os.kill(self._pid, _STOP_SIGNAL)
            while os.getppid() == self._pid:
                time.sleep(0.05)
            os._exit(0)
        self._halt()

    def _show_explanation(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder is not None:
            recorder.__exit__(None, None, None)
            with self._ledger.locked():
                if self._ledger.claim("explanation"):
                    self._output.say(f"{recorder.explanation()}\n\n")

    def _halt(self) -> NoReturn:
        """End the process here. Any exception would run `except`, `finally` and atexit code that saves the model."""
        status = 2
        try:
            status = self._conclude(0, stopped=True)
            # A rank that left early would break the others' last collective, and raise in their scripts.
            self._ledger.wait_until_all_finish()
            _kill_children()
        finally:
            flush_standard_streams()
            os._exit(status)

    def _conclude(self, script_status: int, stopped: bool = False) -> int:
        with self._ledger.locked():
            is_last = self._ledger.finish()
            if is_last or script_status:
                self._summarise(stopped)
        # torchrun kills every rank once one fails, so only the last may fail on our account.
        if script_status or not is_last:
            return script_status
        status = (
            2
            if self._output.failed or self._fault
            else self._options.exit_status(Results(tuple(self._ledger.findings)))
        )
        if status:
            self._ledger.wait_until_others_exit()
        return status

    def _summarise(self, stopped: bool) -> None:
        if not self._ledger.claim("summary"):
            return
        found = count(len(self._ledger.findings), "finding") if self._ledger.findings else "no findings"
        lines = [self._report.summary() if self._report else "the script never imported torch, so nothing was checked"]
        if self._fault:
            lines = [f"nothing was checked, because rnnguard could not start: {self._fault}"]
        if stopped:
            lines.append(f"stopped after {count(self._max_steps or 0, 'optimizer step')}, as --max-steps asks")
        elif self._max_steps and self._report:
            lines.append(f"--max-steps was not reached: {count(self._report.steps, 'torch.optim step')} seen")
        if not self._watching_main_thread:
            lines.append("not watched: the main thread, because another thread was the first to import torch")
        if any(f"multiprocessing.popen_{way}" in sys.modules for way in ("spawn_posix", "spawn_win32", "forkserver")):
            lines.append("not watched: processes started by spawn or forkserver")
        details = "".join(f"  {line}\n" for line in "\n".join(lines).splitlines())
        self._output.say(f"rnnguard: {found}\n{details}")
        self._output.complete()


def _kill_children() -> None:
    """Loader workers and the like would outlive us, holding the terminal or pipe open."""
    import multiprocessing

    with suppress(AttributeError, ValueError):  # on Windows, or outside the main thread
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a DataLoader's handler raises when a worker dies
    for child in multiprocessing.active_children():
        child.kill()
