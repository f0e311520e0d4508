"""A file's statements, imports and words, from its tokens. This takes a tenth of the time of parsing it."""

import re
from collections.abc import Iterator
from keyword import iskeyword
from typing import NamedTuple

# A string that is never closed ends with its line, or with the file.
_SHORT = [rf"{quote}(?:[^{quote}\\\n]++|\\.)*+{quote}?" for quote in "\"'"]
_LONG = [rf"{quote * 3}(?:[^{quote}\\]++|\\.|{quote}(?!{quote * 2}))*+(?:{quote * 3})?" for quote in "\"'"]
# From Python 3.12, a field of an f-string may hold the quote that encloses it.
_FIELD = rf"""\{{(?:[^{{}}"'\n]++|{"|".join(_SHORT)}|\{{[^{{}}\n]*+\}}){{0,64}}+\}}"""
_FORMATTED = [rf"{quote}(?<=[fF].)(?:[^{quote}{{\\\n]++|\\[^{{]|\{{\{{|{_FIELD})*+{quote}" for quote in "\"'"]
_NOT_CODE = re.compile("|".join([r"#[^\n]*+", r"\\\n", *_LONG, *_FORMATTED, *_SHORT]), re.DOTALL)
_DOTTED = re.compile(r"(?<![\w.])[^\W\d]\w*+(?:\.[^\W\d]\w*+)*+")

_UNINDENTED = re.compile(r"\n\f*+(?=\S)")
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_IMPORT = re.compile(r"import(?<!\wimport)\b[ \t]*+(\([^()]*|[^\n;]*)")
_FROM = re.compile(r"\bfrom\b([. \t]*+)([\w.]*+)[ \t]*$")
_LONGEST_FROM = 500  # characters before an `import`
_WORDS_ONLY = bytes(code if code > 127 or chr(code).isalnum() or chr(code) == "_" else 32 for code in range(256))


class Import(NamedTuple):
    """`from {level dots}{package} import {name} as {alias}`, or with no `from`."""

    level: int
    package: str
    name: str
    alias: str


def bare(code: str) -> str:
    """Still Python, but with no comments, and with only the names in an f-string's fields left in its strings.

    The other functions here take code in this form, where every word, bracket and line break is what it seems.
    """
    return _NOT_CODE.sub(_stand_in, code)


def _stand_in(token: re.Match[str]) -> str:
    text, start = token[0], token.start()
    if text[0] in "#\\":
        return " "
    if "{" not in text or "f" not in token.string[max(start - 2, 0) : start].lower():
        return '" "'
    names = _DOTTED.findall(text, text.index("{"), text.rfind("}"))
    return '" ' + "".join(f"{{{name}}}" for name in names if not any(map(iskeyword, name.split(".")))) + '"'


def statements(code: str) -> Iterator[str]:
    """Those of the top level, each with its decorators and clauses."""
    parts: list[str] = []
    depth, is_decorated = 0, False
    for part in _UNINDENTED.split(code):
        if depth <= 0 and not _CLAUSE.match(part):
            if parts and not is_decorated:
                yield "\n".join(parts)
                parts = []
            depth, is_decorated = 0, part.startswith("@")
        parts.append(part)
        depth += sum(map(part.count, "([{")) - sum(map(part.count, ")]}"))
    yield "\n".join(parts)


def imports(code: str) -> Iterator[Import]:
    """Wherever they stand."""
    for found in _IMPORT.finditer(code):
        line = code.rfind("\n", max(found.start() - _LONGEST_FROM, 0), found.start())
        source = _FROM.search(code, max(line, found.start() - _LONGEST_FROM, 0), found.start())
        level, package = (source[1].count("."), source[2]) if source else (0, "")
        for entry in filter(None, map(str.split, found[1].lstrip("(").split(","))):
            yield Import(level, package, entry[0], entry[-1])


def words(code: str) -> set[bytes]:
    return set(code.encode(errors="replace").translate(_WORDS_ONLY).split())
