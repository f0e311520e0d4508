"""What `--strict` fails for: all that went unchecked, unless `# rnnguard: ignore[unchecked]` accepts it."""

import linecache
from collections.abc import Callable

from rnnguard.report.cells import filename_of
from rnnguard.report.coverage import Coverage
from rnnguard.report.finding import Location
from rnnguard.report.suppression import names_ignored

UNCHECKED = "unchecked"

SourceOf = Callable[[Location], str]  # the text of the file or cell that holds a place


def source_that_ran(place: Location) -> str:
    return "".join(linecache.getlines(filename_of(place)))


def unaccepted(coverage: Coverage, source_of: SourceOf) -> list[Location]:
    """The lines that went unchecked and have no comment that says so."""
    return [place for place in _places(coverage) if UNCHECKED not in names_ignored(source_of(place), place.line)]


def falls_short(coverage: Coverage, source_of: SourceOf = source_that_ran) -> bool:
    if any(each.line is None for each in coverage.skipped):
        return True
    is_empty = not (coverage.has_checked or _places(coverage))  # no accepted line explains why nothing was checked
    return is_empty or bool(unaccepted(coverage, source_of))


def _places(coverage: Coverage) -> list[Location]:
    lines = [(each.path, each.cell, each.line) for each in coverage.layers if not each.layout_known]
    lines += [(each.path, each.cell, each.line) for each in coverage.checks if each.result == "not tried"]
    lines += [(each.path, each.cell, each.line) for each in coverage.skipped if each.path and each.line]
    return [Location(path, line, 1, line, 1, cell=cell) for path, cell, line in dict.fromkeys(lines)]
