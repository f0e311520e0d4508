"""Writing a report to a file."""

import json
import os
import re
import stat
import sys
from pathlib import Path
from typing import Any

from rnnguard.report.atomic_write import replacing
from rnnguard.report.errors import UsageError
from rnnguard.report.suffixes import is_source

_OPENING_BYTES = 4096  # enough to turn down a data set without reading it
_DOCUMENT_OPENING = re.compile(r'\s*(\{\s*"(version|\$schema)"|\[\s*(\]|\{\s*"code"))')
_ENTRY = re.compile(
    r"(.*:\d+:\d+: )?(error|warning|advice)\[RG\d+\]"  # text and concise
    r"|rnnguard: (no findings|\d+ finding|nothing was checked)"
    r"|::(error|warning|notice) .*title=(RG\d+|rnnguard)"  # github
    r"| *\d+  RG\d+  "  # statistics
)
_CONTINUATION = re.compile(r" |$|(\d+|\.\.\.) \|")


class ReportFile:
    """A report's destination, fixed when it is made so that a later `chdir` does not move it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(os.path.abspath(path))
        if is_source(self.path):
            raise UsageError(f"will not write the report over source code: {path}")
        self.rewritable = not _is_stream(self.path)
        self._require_replaceable()

    def _require_replaceable(self) -> None:
        try:
            if not self.rewritable or not self.path.is_file() or _is_empty_or_a_report(self.path):
                return
        except OSError as error:
            raise UsageError(f"cannot write the report to {self.path}: {error.strerror}") from None
        raise UsageError(f"will not write the report over {self.path}, which is not a report of rnnguard's")

    def write(self, report: str) -> None:
        """Replace the file in one step, so that being killed never leaves half a report."""
        content = report.encode("utf-8", "backslashreplace")
        self._require_replaceable()  # again: the script may have written its own results there since
        try:
            if not self.rewritable:
                with self.path.open("ab") as stream:
                    stream.write(content)
                return
            target = Path(os.path.realpath(self.path))
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as temporary:
                temporary.write_bytes(content)
        except OSError as error:
            raise UsageError(f"cannot write the report to {self.path}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """Whether this is a device, a pipe, or the file that our own output is redirected to."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise UsageError(f"cannot write the report to {path}: it is a directory")
        outputs = [os.fstat(stream.fileno()) for stream in (sys.__stdout__, sys.__stderr__) if stream]
    except OSError:
        return False
    return not stat.S_ISREG(status.st_mode) or any(os.path.samestat(status, output) for output in outputs)


def _is_empty_or_a_report(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        opening = file.read(_OPENING_BYTES)
        if _DOCUMENT_OPENING.match(opening):
            try:
                return _is_our_document(json.loads(opening + file.read()))
            except (ValueError, RecursionError):
                return False
        if not _ENTRY.match(opening):
            return not opening
        # Every line counts, because a log or someone's notes may begin with a finding.
        return all(_ENTRY.match(line) or _CONTINUATION.match(line) for line in (opening + file.read()).split("\n"))


def _is_our_document(document: Any) -> bool:
    match document:
        case {"runs": [{"tool": {"driver": {"name": "rnnguard"}}}]}:
            return True
        case {"version": 1, "headline": str(), "coverage": {"layers": list(), "skipped": list()}}:
            return True
        case {"version": 1, "findings": list(entries), **others} if not others:  # as releases without coverage wrote it
            return all(map(_names_a_rule, entries))
        case list(entries):  # statistics
            return all(map(_names_a_rule, entries))
    return False


def _names_a_rule(entry: Any) -> bool:
    return isinstance(entry, dict) and "rule" in entry and bool(re.fullmatch(r"RG\d+", str(entry.get("code"))))
