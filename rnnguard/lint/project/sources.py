"""Reading and parsing one file, within limits."""

import ast
import io
import os
import stat
import tokenize
import warnings
from functools import cached_property
from pathlib import Path

from rnnguard.report.suffixes import is_notebook

MAX_SOURCE_BYTES = 2 * 1024 * 1024
MAX_NOTEBOOK_BYTES = 128 * 1024 * 1024  # mostly outputs, which are not parsed


class Unreadable(Exception):
    """Why a file or a cell cannot be linted, in one line."""


class Unit:
    """A Python file, or one cell of a notebook."""

    def __init__(self, path: Path, text: str, cell: int | None = None, code: str | None = None) -> None:
        self.path, self.text, self.cell = path, text, cell
        self.code = text if code is None else code  # the Python in it, line for line

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def code_lines(self) -> list[str]:
        return self.code.split("\n")

    def parse(self) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as for the user's invalid escapes
                return ast.parse(self.code)
        except SyntaxError as error:
            raise Unreadable(f"syntax error{f' on line {error.lineno}' if error.lineno else ''}: {error.msg}") from None
        except ValueError as error:
            raise Unreadable(f"syntax error: {error}") from None
        except (RecursionError, MemoryError):
            raise Unreadable("it is nested too deeply for Python's parser") from None


def byte_limit(path: Path) -> int:
    return MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_SOURCE_BYTES


def too_large(limit: int) -> Unreadable:
    return Unreadable(f"it is larger than the limit of {limit // 1024 // 1024} MiB")


def read_bytes(path: Path) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a regular file")
        if status.st_size > byte_limit(path):
            raise too_large(byte_limit(path))
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(error.strerror or "it cannot be read") from None


def decode(content: bytes) -> str:
    """Python source as the interpreter would read it: BOM, coding cookie, any line ending."""
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise Unreadable("it is saved as UTF-16, which Python cannot run; save it as UTF-8")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        return with_plain_newlines(content.decode(encoding))
    except UnicodeDecodeError as error:
        raise Unreadable(f"it is not valid {error.encoding}; save it as UTF-8, or declare its encoding") from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise Unreadable(f"its encoding cannot be read: {error}") from None


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
