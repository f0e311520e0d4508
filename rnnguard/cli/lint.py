"""`rnnguard lint`: source files and notebooks, read and never run."""

import atexit
import gc
import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import click

from rnnguard.algebra.axes_log import AxesLog
from rnnguard.cli.options import ReportOptions, Request, echo, report_options
from rnnguard.lint import linter
from rnnguard.lint.project.discovery import find_files
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.linked import linked_files
from rnnguard.lint.project.notebooks import read_units
from rnnguard.lint.project.sources import byte_limit, read_bytes, too_large
from rnnguard.report.annotated import render_axes
from rnnguard.report.coverage import Coverage
from rnnguard.report.errors import UsageError
from rnnguard.report.file import ReportFile
from rnnguard.report.finding import Finding, Location
from rnnguard.report.formats import render_summary
from rnnguard.report.results import Results
from rnnguard.report.settings import Settings
from rnnguard.report.strictness import SourceOf, unaccepted
from rnnguard.report.terminal import printable
from rnnguard.report.text import line_place, short_path

_MOST_LISTED = 20


@click.command()
@report_options
@click.option("--statistics", is_flag=True, help="Show how many findings each rule has, and not the findings.")
@click.option("--force-exclude", is_flag=True, help="Apply `exclude` to the paths named here too.")
@click.option("--stdin-filename", type=click.Path(path_type=Path), help="Read stdin, as if it were this file.")
@click.argument("paths", nargs=-1, type=click.Path(readable=False, allow_dash=True, path_type=Path))
def lint(
    options: ReportOptions, statistics: bool, force_exclude: bool, stdin_filename: Path | None, paths: tuple[Path, ...]
) -> None:
    """Check Python files and notebooks without running them.

    PATHS are files or folders, `.` by default; `-` is stdin. In a git repository, a file is checked
    together with those that it is linked to by imports.
    """
    is_piped = bool(stdin_filename) or Path("-") in paths
    _check_usage(options, statistics, is_piped)
    # The collector would walk every syntax tree again and again, and once more on the way out.
    gc.set_threshold(1_000_000, 50, 1000)
    atexit.register(gc.freeze)

    @cache
    def settings_for(folder: Path) -> Settings:
        is_own = folder == folder.parent or os.path.exists(folder / "pyproject.toml")
        return options.settings(folder) if is_own else settings_for(folder.parent)

    settings_for(Path.cwd())  # a bad option is an error even if there is nothing to lint
    piped = Path(os.path.abspath(stdin_filename or "-")) if is_piped else None
    gaps = Gaps()
    on_disk = [path for path in paths if path != Path("-")] or ([] if piped else [Path()])
    files = [file for file in find_files(on_disk, settings_for, gaps, force_exclude) if file != piped]
    if piped and not (force_exclude and settings_for(piped.parent).excludes(piped)):
        files.append(piped)
    named = {piped or Path(), *(Path(os.path.abspath(path)) for path in on_disk)}
    if not (piped or options.request):  # changes are made only in the files that were asked for
        files = _with_linked(files, named, settings_for)
    # One exit status speaks for all the files, so it is strict if the settings of any are.
    folders = {file.parent for file in files} or {Path.cwd()}
    strict = any(settings_for(folder).strict for folder in folders)
    stdin, axes = cache(_read_stdin), AxesLog() if options.show_axes else None

    def read(path: Path) -> bytes:
        return stdin(path) if path == piped else read_bytes(path)

    results: Results = linter.lint(files, settings_for, gaps, named=named, read=read, axes_log=axes)
    if axes:
        echo(render_axes(axes.entries(), lambda place: _source_of(place, read).split("\n")))
    summary = ""
    if options.request and (results.findings or (strict and options.add_ignore)):
        results, summary = _change(options.request, results, files, settings_for, named, strict)
    for each in dict.fromkeys((*gaps.unreadable, *gaps.faults)):
        click.echo(printable(f"error: {short_path(each.path or '')}: {each.reason}"), err=True)
    _write(options, results, statistics)
    click.echo(summary, err=True, nl=False)
    source_of = partial(_source_of, read=cache(read))
    if strict and not (options.is_quiet or options.exit_zero):
        click.echo(_on_strictness(results.coverage, source_of), err=True, nl=False)
    if gaps.faults:
        sys.exit(2)
    sys.exit(options.exit_status(results, strict, source_of) or int(bool(gaps.unreadable) and not options.exit_zero))


def _check_usage(options: ReportOptions, statistics: bool, is_piped: bool) -> None:
    if options.request and is_piped:
        raise UsageError(f"{options.request} works on files, and not on stdin")
    if statistics and (options.output_format not in ("text", "concise", "json")):
        raise UsageError(f"--statistics has no {options.output_format} form; use text or json")


def _with_linked(files: list[Path], named: set[Path], settings_for: Callable[[Path], Settings]) -> list[Path]:
    linked = linked_files([file for file in files if file in named], settings_for)
    return list(dict.fromkeys((*files, *linked)))


def _change(
    request: Request,
    results: Results,
    files: list[Path],
    settings_for: Callable[[Path], Settings],
    named: set[Path],
    strict: bool,
) -> tuple[Results, str]:
    """The results to report, and what to say after them."""
    from rnnguard.cli.fixing import requests
    from rnnguard.cli.fixing.by_lint import LintCheck
    from rnnguard.cli.fixing.elsewhere import Elsewhere

    changes = requests.settle(
        request, results, LintCheck(files, settings_for, named), Elsewhere(files, settings_for, named), strict
    )
    if request is Request.DIFF:
        echo(requests.diff(changes))
    return results if request is Request.DIFF else changes.results, requests.as_text(requests.summary(request, changes))


def _write(options: ReportOptions, results: Results, statistics: bool) -> None:
    if options.diff and not options.output_file:  # stdout holds the diff alone
        click.echo(render_summary(results, "text"), err=True, nl=False)
    elif statistics:
        _write_statistics(options, results.findings)
        click.echo(render_summary(results, "text"), err=True, nl=False)
    else:
        options.write_report(results)


def _on_strictness(coverage: Coverage, source_of: SourceOf) -> str:
    """The summary lists the accepted lines too, and a new one would be lost among them."""
    places = [line_place(each) for each in unaccepted(coverage, source_of)]
    if not places:
        return ""
    listed = ", ".join(places[:_MOST_LISTED]) + ", ..." * (len(places) > _MOST_LISTED)
    advice = "to accept these lines as unchecked, pass `--strict --add-ignore`"
    return f"rnnguard: --strict fails for {printable(listed)}\n  {advice}\n"


def _source_of(place: Location, read: Callable[[Path], bytes]) -> str:
    return next(unit.text for unit in read_units(Path(place.path), read(Path(place.path))) if unit.cell == place.cell)


def _read_stdin(path: Path) -> bytes:
    content = sys.stdin.buffer.read(byte_limit(path) + 1)
    if len(content) > byte_limit(path):
        raise too_large(byte_limit(path))
    return content


def _write_statistics(options: ReportOptions, findings: tuple[Finding, ...]) -> None:
    counts = Counter(sorted((finding.code, finding.rule) for finding in findings)).most_common()
    if options.output_format == "json":
        text = json.dumps([{"code": code, "rule": rule, "count": n} for (code, rule), n in counts], indent=2) + "\n"
    else:
        text = "".join(f"{n:>5}  {code}  {rule}\n" for (code, rule), n in counts)
    if options.output_file:
        ReportFile(options.output_file).write(text)
    else:
        echo(text)
