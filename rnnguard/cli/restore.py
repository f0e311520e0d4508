"""`rnnguard restore`: putting files back after a trial was killed."""

import os
import sys
from pathlib import Path

import click

from rnnguard.launch.files import unfinished
from rnnguard.report.errors import UsageError
from rnnguard.report.terminal import printable


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
def restore(folder: str) -> None:
    """Put your files back after `run --max-steps` was killed in FOLDER, which is `.` by default.

    Nothing is deleted: whatever is replaced goes to a folder in .rnnguard-trials.
    """
    try:
        summary = unfinished.restore(Path(os.path.realpath(folder)))
    except OSError as error:
        raise UsageError(f"cannot restore: {error}") from None
    if summary is None:
        lines = ["no trial was killed here, so there is nothing to restore"]
    else:
        lines = [f"the killed trial is {'only partly ' if summary.lost else ''}undone", *summary.notes()]
    click.echo("rnnguard: " + "\n  ".join(map(printable, lines)), err=True)
    sys.exit(2 if summary and summary.lost else 0)
