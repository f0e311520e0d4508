"""What a shell command is about to do to files, as far as its text shows."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from rnnguard.launch.files.original import tree
from rnnguard.launch.files.paths import entry, resolved

_SHELLS = {"sh", "bash", "dash", "zsh"}
_REDIRECTION = re.compile(r"[&]?(>>?|<+)[&|]?")
_SEPARATORS = set(";&|()\n")


class Effect(Enum):
    WRITE = auto()
    APPEND = auto()
    REMOVE = auto()
    MOVE = auto()
    TOUCH = auto()
    MAKE_FOLDER = auto()


@dataclass(frozen=True)
class Change:
    effect: Effect
    path: Path
    destination: Path | None = None  # of a move


def changes_by_line(line: str, folder: Path) -> Iterator[Change]:
    """Each is yielded before the next is worked out. One that then does not happen does no harm."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    words: list[str] = []
    with suppress(ValueError):  # an open quote, which the shell will reject
        tokens = iter([*lexer, ";"])
        for token in tokens:
            if _REDIRECTION.fullmatch(token):
                words = words[:-1] if words and words[-1].isdigit() else words  # the 2 of `2>`
                yield from _redirected(token, _expanded(next(tokens), folder))
            elif token and _SEPARATORS.issuperset(token):
                if words[:1] == ["cd"] and len(words) == 2:
                    folder = resolved(folder / os.path.expanduser(os.path.expandvars(words[1])))
                else:
                    yield from changes_by_words(words, folder, is_for_shell=True)
                words = []
            else:
                words.append(token)


def changes_by_words(words: Sequence[str], folder: Path, is_for_shell: bool = False) -> Iterator[Change]:
    program = os.path.basename(words[0]) if words else ""
    options = [word for word in words[1:] if word.startswith("-")]
    operands = [word for word in words[1:] if not word.startswith("-")]
    if program in _SHELLS and "-c" in options and operands:
        yield from changes_by_line(operands[0], folder)
    elif program in ("rm", "rmdir", "unlink", "mkdir", "touch", "tee", "cp", "mv", "ln"):
        paths = [path for word in operands for path in (_expanded(word, folder) if is_for_shell else [folder / word])]
        yield from _changes_by(program, options, paths)


def _changes_by(program: str, options: list[str], paths: list[Path]) -> Iterator[Change]:
    match program:
        case "rm" | "rmdir" | "unlink":
            yield from (Change(Effect.REMOVE, each) for path in paths for each in tree(entry(path)))
        case "mkdir":
            for path in map(entry, paths):
                yield from (Change(Effect.MAKE_FOLDER, each) for each in (*reversed(path.parents), path))
        case "touch":
            yield from (Change(Effect.TOUCH, resolved(path)) for path in paths)
        case "tee":
            yield from _redirected(">>" if "-a" in options else ">", paths)
        case _ if len(paths) > 1:
            *sources, target = paths
            for source in sources:
                place = resolved(target) / source.name if target.is_dir() else entry(target)
                yield from _transferred(program, entry(source), place)


def _transferred(program: str, source: Path, destination: Path) -> Iterator[Change]:
    yield Change(Effect.REMOVE, destination)  # which `-f` and `mv` may do first
    if program == "mv":
        yield Change(Effect.MOVE, source, destination)
    elif program == "cp":
        yield from (Change(Effect.WRITE, resolved(destination / each.relative_to(source))) for each in tree(source))
    yield Change(Effect.TOUCH, destination)


def _redirected(operator: str, paths: list[Path]) -> Iterator[Change]:
    if ">" in operator and not operator.endswith("&"):
        yield from (Change(Effect.APPEND if ">>" in operator else Effect.WRITE, resolved(path)) for path in paths)


def _expanded(word: str, folder: Path) -> list[Path]:
    word = os.path.expanduser(os.path.expandvars(word))
    if not word or "$" in word or "`" in word:
        return []
    return [folder / name for name in glob.glob(word, root_dir=folder) or [word]]
