"""The Python in a Jupyter notebook."""

import json
import re
from pathlib import Path

from rnnguard.lint.project.sources import MAX_SOURCE_BYTES, Unit, Unreadable, decode, too_large, with_plain_newlines
from rnnguard.report.suffixes import is_notebook

_CELL_MAGIC = re.compile(r"\s*%%(.*)")
_HOLDS_PYTHON = re.compile(r"""(?:time|timeit|capture|prun|debug)\b|(?:write)?file\b.*\.(?i:py)["']?\s*$""")
_PROMPT = re.compile(r"^(?:>>>|\.\.\.|In \[\d+\]:| +\.{3,}:)(?: |$)", re.MULTILINE)
_ESCAPE = re.compile(r"""([ \t]*)(?:([\w(\[][\w.,()\[\]'" ]*+)=[ \t]*(?:%|!(?!=))|[!%?]|[^#"']*\?[ \t]*$)""")
_TIMED = re.compile(r"([ \t]*(?:[\w., ]++=[ \t]*)?)%time[ \t]+(?=[\w(\[])")
# These magics need no `%`, if what follows could not be Python.
_AUTOMAGIC = re.compile(
    r"(?:autoreload|cat|cd|conda|config|cp|env|history|load|load_ext|ls|mamba|matplotlib|mkdir|mv|pip|prun|pwd|pylab|"
    r"reload_ext|reset|rm|rmdir|run|set_env|store|tensorboard|time|timeit|uv|who|whos)[ \t]+"
    r"""(?!(?:and|if|in|is|not|or)\b)(?:[\w"'~$]|\.(?!\w)|[-/](?![= ]|/[= ]))"""
)
_TOKEN = re.compile(r"""\\.|\"{3}|'{3}|["'#()\[\]{}]""")


def read_units(path: Path, content: bytes) -> list[Unit]:
    """Of a notebook or a Python file."""
    return read_cells(path, content) if is_notebook(path) else [Unit(path, decode(content))]


def read_cells(path: Path, content: bytes) -> list[Unit]:
    """The code cells, numbered from 1 among all cells."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"it is not a valid notebook: {error}") from None
    match document:
        case {"metadata": {"kernelspec": {"language": str(language)}}} if not language.lower().startswith("python"):
            return []
        case {"cells": list(cells)} | {"worksheets": [{"cells": list(cells)}, *_]}:
            texts = [_code_of(cell, number) for number, cell in enumerate(cells, 1)]
        case _:
            raise Unreadable("it is not a valid notebook: it has no list of cells")
    if sum(map(len, texts)) > MAX_SOURCE_BYTES:
        raise too_large(MAX_SOURCE_BYTES)
    return [Unit(path, text, number, without_magics(text)) for number, text in enumerate(texts, 1) if text]


def _code_of(cell: object, number: int) -> str:
    if isinstance(cell, dict):
        source = cell.get("source", cell.get("input", "")) if cell.get("cell_type") == "code" else ""
        lines = source if isinstance(source, list) else [source]
        if all(isinstance(line, str) for line in lines):
            return with_plain_newlines("".join(map(str, lines)))
    raise Unreadable(f"it is not a valid notebook: cell {number} is malformed")


def without_magics(text: str) -> str:
    """Plain Python with the same line numbers."""
    if (opening := _CELL_MAGIC.match(text)) and not _HOLDS_PYTHON.match(opening[1]):
        return ""
    if text.lstrip().startswith((">>>", "In [")):
        text = _PROMPT.sub("", text)
    lines: list[str] = []
    depth, quote, continued, in_magic = 0, "", False, False
    for line in text.split("\n"):
        starts_statement = not (depth or quote or continued)
        continued = line.endswith("\\")
        if starts_statement and _AUTOMAGIC.match(line):
            line = f"%{line}"
        if starts_statement and (timed := _TIMED.match(line)):
            line = timed[1] + line[timed.end() :]
        if in_magic:
            line, in_magic = "", continued
        elif starts_statement and (escape := _ESCAPE.match(line)):
            line, in_magic = escape[1] + (f"{escape[2]}= get_ipython()" if escape[2] else "pass"), continued
        else:
            depth, quote = _still_open(line, depth, quote)
        lines.append(line)
    # IPython runs a cell that is indented as a whole.
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    return "\n".join(line.removeprefix(first[: len(first) - len(first.lstrip())]) for line in lines)


def _still_open(line: str, depth: int, quote: str) -> tuple[int, str]:
    """The brackets and the string that are open after a line: inside them, `%` and `!=` are Python."""
    for token in _TOKEN.findall(line):
        if quote:
            quote = "" if token.startswith(quote) else quote
        elif token == "#":
            break
        elif token[0] in "\"'":
            quote = token
        else:
            depth = max(depth + (token in "([{") - (token in ")]}"), 0)
    return depth, quote if len(quote) == 3 or line.endswith("\\") else ""
