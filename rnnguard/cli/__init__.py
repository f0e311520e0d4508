"""The `rnnguard` command. Each subcommand's module is imported only when it is asked for."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import click

from rnnguard.launch.files import FOLDER_NAME
from rnnguard.report.errors import UsageError
from rnnguard.report.terminal import printable

# The module that defines each command, and its line in `--help`.
_COMMANDS = {
    "run": ("run", "Run a script or notebook, and report its mistakes."),
    "lint": ("lint", "Check source files and notebooks without running them."),
    "server": ("server", "Show findings and axes in an editor, as a language server."),
    "restore": ("restore", "Put your files back after a trial was killed."),
    "rule": ("rule", "List the rules, or explain one."),
    "train": ("trainer", "Train a reference language model."),
    "evaluate": ("trainer", "Measure a trained model on a text file."),
    "generate": ("trainer", "Continue a prompt with a trained model."),
}
# On Windows click expands `*`, `~` and variables in every argument, which would rewrite a script's, or a prompt.
_TAKE_ARGUMENTS_AS_TYPED = {"run", "generate"}


class HandOver(BaseException):
    """Leaves click before running `program`, so that a user's script meets none of its context or error handling."""

    def __init__(self, program: Callable[[], NoReturn]) -> None:
        self.program = program


class CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(import_module(f"rnnguard.cli.{_COMMANDS[cmd_name][0]}"), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def main(self, *args: Any, **kwargs: Any) -> Any:
        kwargs.setdefault("windows_expand_args", _TAKE_ARGUMENTS_AS_TYPED.isdisjoint(sys.argv[1:2]))
        try:
            try:
                return super().main(*args, **kwargs)
            except HandOver as request:
                program = request.program
            program()  # outside the handler, or the script's exceptions would chain to ours
        except UsageError as error:
            click.echo("Error: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
        except Exception:
            import traceback

            click.echo(f"{traceback.format_exc()}Error: this is a fault in rnnguard, not in your code", err=True)
        sys.exit(2)  # 1 would mean findings


@click.group(cls=CommandGroup, name="rnnguard", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rnnguard", message="rnnguard %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """Find mistakes of shape, axes, padding and masks in PyTorch sequence models."""
    # `run` says it in its report, which may be JSON.
    if context.invoked_subcommand not in ("run", "restore") and os.path.isdir(FOLDER_NAME):
        from rnnguard.launch.files.unfinished import reminders

        for reminder in reminders(Path(os.path.realpath("."))):
            click.echo(f"rnnguard: {reminder}", err=True)
