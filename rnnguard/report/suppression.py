"""The `# rnnguard: ignore[RG101]` comment."""

import io
import linecache
import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from rnnguard.report.cells import filename_of
from rnnguard.report.finding import Edit, Finding, Location

_COMMENT = re.compile(r"#\s*rnnguard:\s*ignore(?:\s*\[([^\]]*)\]|\s*(?:#|$))")
_NAME = re.compile(r"[^\s,]+")
_EVERY_RULE = "all"
_BETWEEN_STATEMENTS = {tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT}


def is_suppressed(finding: Finding, source: str | None = None) -> bool:
    """Whether a comment on the finding's statement names its rule. `source` is the text of its file or cell."""
    location = finding.location
    if source is None:
        source = "".join(linecache.getlines(filename_of(location)))
    lines = range(location.line, location.end_line + 1)
    if not source:  # nothing is left but the lines that the finding kept
        source, lines = location.source.lstrip(), range(1, len(lines) + 1)
    if "rnnguard" not in source:
        return False
    ignored = _ignored_by_line(source)
    names = {finding.code.lower(), finding.rule, _EVERY_RULE}
    return any(not names.isdisjoint(ignored.get(line, ())) for line in lines)


def names_ignored(source: str, line: int) -> set[str]:
    """What the comments on a line's statement name, in lower case."""
    return _ignored_by_line(source).get(line, set()) if "rnnguard" in source else set()


class IgnoredName(NamedTuple):
    """One entry between the brackets of a comment."""

    text: str
    line: int
    column: int  # from 0, in characters
    statement: range  # the lines that it holds for


def ignored_names(source: str) -> Iterator[IgnoredName]:
    for statement in _statements(source) if "rnnguard" in source else ():
        for comment in statement.comments:
            line, start = comment.start
            for match in filter(lambda match: match[1], _COMMENT.finditer(comment.string)):
                for name in _NAME.finditer(comment.string, *match.span(1)):
                    yield IgnoredName(name[0], line, start + name.start(), statement.lines)


def ignoring_comment(name: str, location: Location, source: str) -> Edit | None:
    """The edit that ignores `name` at a place: on its first line that can take a comment, and in one that is there."""
    lines = source.split("\n")
    statement = next((each for each in _statements(source) if location.line in each.lines), None)
    number = next((each for each in statement.open_ends if each >= location.line), None) if statement else None
    if statement is None or number is None:
        return None
    line = lines[number - 1]
    start, end, text = len(line.rstrip()), len(line), f"  # rnnguard: ignore[{name}]"
    for comment in filter(line.endswith, (each.string for each in statement.comments)):
        if (match := _COMMENT.search(line, len(line) - len(comment))) and match[1]:
            start, end, text = match.end(1), match.end(1), f", {name}"
    return Edit(Location(location.path, number, start + 1, number, end + 1, line, location.cell), text)


@lru_cache(maxsize=16)
def _ignored_by_line(source: str) -> dict[int, set[str]]:
    ignored: dict[int, set[str]] = {}
    for lines, comments, _ in _statements(source):
        names = {
            name
            for comment in comments
            for match in _COMMENT.finditer(comment.string)
            for name in ([_EVERY_RULE] if match[1] is None else _NAME.findall(match[1].lower()))
        }
        if names:
            ignored.update(dict.fromkeys(lines, names))
    return ignored


class _LogicalLine(NamedTuple):
    lines: range
    comments: list[tokenize.TokenInfo]
    open_ends: list[int]  # the lines that end neither inside a string nor with a backslash


def _statements(source: str) -> Iterator[_LogicalLine]:
    stream = io.StringIO(source.removeprefix("\ufeff"), newline=None)
    first: int | None = None
    comments: list[tokenize.TokenInfo] = []
    open_ends: list[int] = []

    def next_line() -> str:
        line = stream.readline()
        # A notebook's magics and shell lines are not Python, and may hold unbalanced quotes or brackets.
        if first is not None or not line.lstrip().startswith(("%", "!", "?")):
            return line
        comment = _COMMENT.search(line)  # for the statement after `%time`
        return f"{line[: len(line) - len(line.lstrip())]}pass  {line[comment.start() :]}" if comment else "\n"

    last = 0
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(next_line):
            last = token.end[0]
            if token.type == tokenize.NEWLINE and first is not None:
                yield _LogicalLine(range(first, last + 1), comments, [*open_ends, last])
                first, comments, open_ends = None, [], []
            elif first is None and token.type not in _BETWEEN_STATEMENTS:
                first = token.start[0]
            elif first is not None and token.type == tokenize.COMMENT:
                comments.append(token)
            elif first is not None and token.type == tokenize.NL:
                open_ends.append(last)
    if first is not None:  # the text ended inside a statement
        yield _LogicalLine(range(first, last + 1), comments, open_ends)
