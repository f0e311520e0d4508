"""The options that `run` and `lint` share, and what follows from them: settings, the report and the exit status."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import click

from rnnguard import rules
from rnnguard.report.errors import UsageError
from rnnguard.report.file import ReportFile
from rnnguard.report.formats import DOCUMENT_FORMATS, FORMATS, render, render_finding, render_summary
from rnnguard.report.results import Results
from rnnguard.report.settings import Settings, load_settings
from rnnguard.report.strictness import SourceOf, source_that_ran
from rnnguard.report.terminal import wants_colour


class Request(StrEnum):
    """What to do with the user's files."""

    FIX = "--fix"
    DIFF = "--diff"
    ADD_IGNORE = "--add-ignore"


@dataclass(frozen=True)
class ReportOptions:
    select: tuple[str, ...]
    extend_select: tuple[str, ...]
    ignore: tuple[str, ...]
    config: Path | None
    output_format: str
    output_file: Path | None
    exit_zero: bool
    strict: bool | None  # None leaves it to the configuration
    fix: bool
    diff: bool
    add_ignore: bool
    show_axes: bool

    def __post_init__(self) -> None:
        if self.add_ignore and (self.fix or self.diff):
            raise UsageError("--add-ignore does not go with --fix or --diff: fix first, and then ignore what is left")
        if self.show_axes and self.is_quiet:
            raise UsageError(f"--show-axes prints text, which would spoil the {self.output_format}: add `-o FILE`")

    @property
    def request(self) -> Request | None:
        asked = {Request.DIFF: self.diff, Request.FIX: self.fix, Request.ADD_IGNORE: self.add_ignore}
        return next((request for request, is_asked in asked.items() if is_asked), None)

    @property
    def is_quiet(self) -> bool:
        """A document on a standard stream can be parsed only if we put nothing else there."""
        return self.output_file is None and self.output_format in DOCUMENT_FORMATS

    def settings(self, start: Path) -> Settings:
        """The configuration that applies at the file or directory `start`, overridden by the flags."""
        settings = load_settings(
            rules.catalogue(),
            start,
            config=self.config,
            select=self.select or None,
            extend_select=self.extend_select,
            ignore=self.ignore,
        )
        return settings if self.strict is None else replace(settings, strict=self.strict)

    def write_report(self, results: Results) -> None:
        """Write to `--output-file` or else to stdout. A summary that is for people goes to stderr."""
        format = self.output_format
        if self.output_file:
            ReportFile(self.output_file).write(render(results, format, rules.catalogue()))
        elif format in ("text", "concise"):
            echo("".join(render_finding(each, format, colour=wants_colour(sys.stdout)) for each in results.findings))
        else:
            echo(render(results, format, rules.catalogue()))
            return
        click.echo(render_summary(results, "text"), err=True, nl=False)

    def exit_status(self, results: Results, strict: bool, source_of: SourceOf = source_that_ran) -> int:
        return int(results.fails(strict, source_of) and not self.exit_zero)


def echo(text: str) -> None:
    """Write to stdout, whatever its encoding lacks. A reader that has gone, such as `head`, is no error."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        click.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=False)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        if not isinstance(error, BrokenPipeError):
            raise UsageError(f"cannot write to stdout: {error.strerror}") from None


_OPTIONS = [
    click.option(
        "--select", multiple=True, metavar="RULES", help="Report only these: codes, prefixes or names, with commas."
    ),
    click.option("--extend-select", multiple=True, metavar="RULES", help="Report these as well."),
    click.option("--ignore", multiple=True, metavar="RULES", help="Do not report these."),
    click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Read settings from this TOML file, not from the nearest pyproject.toml.",
    ),
    click.option(
        "--output-format", type=click.Choice(FORMATS), default="text", show_default=True, help="The report's format."
    ),
    click.option(
        "-o", "--output-file", type=click.Path(dir_okay=False, path_type=Path), help="Write the report to this file."
    ),
    click.option("--exit-zero", is_flag=True, help="Exit with 0 even if there are findings."),
    click.option("--strict/--no-strict", default=None, help="Whether to exit with 1 also if something went unchecked."),
    click.option("--fix", is_flag=True, help="Make each edit that is shown as `fix:`, if it passes a second check."),
    click.option("--diff", is_flag=True, help="Show what --fix would change, and change nothing."),
    click.option("--add-ignore", is_flag=True, help="Write the comments that silence today's findings."),
    click.option("--show-axes", is_flag=True, help="Print the source, with each tensor's axes beside its line."),
]


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to a click command, which receives them as `options: ReportOptions`."""

    @functools.wraps(command)
    def with_options(*args: Any, **values: Any) -> None:
        options = ReportOptions(**{field.name: values.pop(field.name) for field in fields(ReportOptions)})
        command(*args, options=options, **values)

    decorated: Callable[..., None] = with_options
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
