"""`rnnguard run`: an unchanged script, watched."""

import sys

import click

from rnnguard.cli import HandOver
from rnnguard.cli.job import Job
from rnnguard.cli.options import ReportOptions, report_options
from rnnguard.cli.supervisor import Supervisor


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT names a module, as in `python -m`.")
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="Make it a trial: stop after N updates of the weights, and undo the script's changes to files where possible.",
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
    """Run SCRIPT as python would, and report its mistakes on stderr.

    SCRIPT may be a notebook. Options go before SCRIPT; everything after it is the script's.
    """
    job = Job(options, target, arguments, is_module, max_steps, explain)
    if options.request:
        from rnnguard.cli.fixing.by_running import run_and_change

        sys.exit(run_and_change(job, options.request))
    raise HandOver(Supervisor(job).run)
