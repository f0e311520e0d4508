"""Putting users' text on a terminal: escapes neutralised, widths measured, colour where it is wanted."""

import os
import sys
import unicodedata
from typing import IO, Any

_LINE_OR_CONTROL = {"Cc", "Cs", "Zl", "Zp"}
_REORDERS_TEXT = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """One line that a terminal shows as it is: tabs become spaces, control characters their Python escapes."""
    if text.isprintable():
        return text
    return "".join(_printable_character(character) for character in text)


def _printable_character(character: str) -> str:
    if character == "\t":
        return "    "
    if unicodedata.category(character) in _LINE_OR_CONTROL or unicodedata.bidirectional(character) in _REORDERS_TEXT:
        return ascii(character)[1:-1]
    return character


def width(text: str) -> int:
    """Terminal columns taken by printable text."""
    if text.isascii():
        return len(text)
    visible = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)


def wants_colour(stream: IO[Any] | None) -> bool:
    if not (stream and stream.isatty()) or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    if sys.platform == "win32":  # where a console shows escape codes as text unless it was told otherwise
        from rich.console import detect_legacy_windows

        return not detect_legacy_windows()
    return True


def paint(text: str, style: str, colour: bool) -> str:
    if not colour:
        return text
    from rich.style import Style  # slow to import, and only a terminal needs it

    return Style.parse(style).render(text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
