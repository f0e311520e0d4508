"""`rnnguard run` with a request to change files: the script runs in a child process, once as it is and once more for
each draft."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from rnnguard import rules
from rnnguard.cli.fixing import requests
from rnnguard.cli.fixing.draft import Draft
from rnnguard.cli.fixing.elsewhere import Elsewhere
from rnnguard.cli.fixing.trying import Changes, Checked
from rnnguard.cli.job import Job, JobResult
from rnnguard.cli.live_report import with_notes
from rnnguard.cli.options import Request
from rnnguard.launch.files import unfinished
from rnnguard.report.errors import UsageError
from rnnguard.report.file import ReportFile
from rnnguard.report.formats import render
from rnnguard.report.results import Results

FURTHER_STEPS = 10  # after the step of the last finding


def run_and_change(job: Job, request: Request) -> int:
    """Returns the exit status."""
    options = job.options
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise UsageError(f"{request} needs a single process: run it without torchrun, or use `rnnguard lint {request}`")
    status, first = _run(job)
    if first is None:  # the child has said why, or was killed
        return status
    check = _RunCheck(job, first)
    # A short run does not reach evaluation or generation, which may use the same layer.
    script = [] if job.is_module else [Path(os.path.realpath(job.target))]
    settings = job.settings()
    elsewhere = Elsewhere(script, lambda _: settings, script)
    changes = requests.settle(request, first.results, check, elsewhere, settings.strict)
    notes = [*requests.summary(request, changes), *check.notes]
    is_changed = bool(changes.draft.contents) and request is not Request.DIFF
    results = _remaining(first, changes) if is_changed else first.results
    report = render(results, options.output_format, rules.catalogue())
    if options.output_file and is_changed and (file := ReportFile(options.output_file)).rewritable:
        file.write(report)
    if options.is_quiet:
        click.echo(with_notes(report, options.output_format, [*first.notes, *notes]), err=True, nl=False)
    elif first.results.findings or is_changed:
        click.echo(requests.diff(changes) * (request is Request.DIFF) + requests.as_text(notes), err=True, nl=False)
    if check.has_lost_files:
        return 2
    has_failed = first.failure and not (is_changed and request is Request.FIX)
    return (
        status
        if has_failed or not is_changed
        else options.exit_status(results, settings.strict, changes.draft.source_of)
    )


def _remaining(first: JobResult, changes: Changes) -> Results:
    """The short run went past every finding. The first may have covered more, unless a mistake ended it."""
    return changes.results if first.failure else replace(changes.results, coverage=first.results.coverage)


class _RunCheck:
    def __init__(self, job: Job, first: JobResult) -> None:
        self._job, self._first = job, first
        self.notes: dict[str, None] = {}
        self.has_lost_files = first.has_lost_files

    def __call__(self, draft: Draft) -> Checked:
        job, first = self._job, self._first
        folder, steps = job.working_folder(), first.step_of_last_finding + FURTHER_STEPS
        if obstacle := unfinished.obstacle(folder):
            raise UsageError(f"cannot try the change: {obstacle}")
        announcement = f"running the script again with the change, as a trial of {steps} steps"
        if job.options.is_quiet:
            self.notes[announcement] = None
        else:
            click.echo(f"rnnguard: {announcement}; your files are put back after it", err=True)
        options = replace(job.options, output_format="text", output_file=None)
        _, after = _run(replace(job, options=options, max_steps=steps, explain=False, draft=dict(draft.contents)))
        if after is None:
            if summary := unfinished.restore(folder):
                self._note_files(summary.notes(), bool(summary.lost))
            return Checked(Results(), "with the edit, the program was killed")
        self._note_files(after.file_notes, after.has_lost_files)
        return Checked(after.results, self._objection(after))

    def _note_files(self, notes: list[str], has_lost_files: bool) -> None:
        self.notes |= dict.fromkeys(f"in the trial of the change: {note}" for note in notes)
        self.has_lost_files |= has_lost_files

    def _objection(self, after: JobResult) -> str:
        first = self._first
        # Another mistake may still end the program. Whether that one is the edit's doing is judged by its finding.
        if after.failure and not (first.failure and any(each.torch_raises for each in after.results.findings)):
            return f"with the edit, the program {'still ' if first.failure else ''}ended with {after.failure}"
        # As when it resumes from the checkpoint of the first run, and has nothing left to train.
        is_shorter = after.steps < min(first.steps, first.step_of_last_finding + 1)
        if is_shorter or (first.results.coverage.layers and not after.results.coverage.layers):
            return "the second run did not get as far as the finding, so the edit could not be checked"
        return ""


def _run(job: Job) -> tuple[int, JobResult | None]:
    with tempfile.TemporaryDirectory(prefix="rnnguard-") as folder:
        order, answer = Path(folder, "job"), Path(folder, "result")
        order.write_bytes(pickle.dumps(replace(job, result_file=answer)))
        status = _wait_for([sys.executable, "-m", "rnnguard.cli.child", str(order)], is_shown=job.draft is None)
        result = pickle.loads(answer.read_bytes()) if answer.exists() else None
    return (128 - status if status < 0 else status), result


def _wait_for(command: list[str], is_shown: bool) -> int:
    """Ctrl-C reaches the child too, which may have files to put back before we go."""
    stream = None if is_shown else subprocess.DEVNULL
    received: list[int] = []
    with subprocess.Popen(command, stdin=stream, stdout=stream, stderr=stream) as child:

        def note(number: int, _: object) -> None:
            received.append(number)
            if number == signal.SIGTERM:
                child.send_signal(signal.SIGTERM if is_shown else signal.SIGINT)

        handlers = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
        status = child.wait()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    if received:
        click.echo("rnnguard: interrupted, so no source file was changed", err=True)
        sys.exit(128 + received[0])
    return status
