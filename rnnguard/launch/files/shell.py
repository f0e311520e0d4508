"""What a shell command is about to do to files, as far as its text shows."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import dropwhile
from pathlib import Path

from rnnguard.launch.files.original import tree
from rnnguard.launch.files.paths import entry, resolved

_SHELLS = {"sh", "bash", "dash", "zsh"}
_PROGRAMS = {"rm", "rmdir", "unlink", "mkdir", "touch", "tee", "cp", "mv", "ln"}
_BEFORE_A_COMMAND = {"if", "then", "else", "elif", "do", "while", "{", "!", "time", "nohup", "env", "exec", "export"}
_REDIRECTION = re.compile(r"[&]?(>>?|<+)[&|]?")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_BRACES = re.compile(r"(?<!\$)\{([^{}]*,[^{}]*)\}")
_BACKGROUND = re.compile(r"(?<![&>|])&(?![&>])")
_SEPARATORS = set(";&|()\n")


class Effect(Enum):
    WRITE = auto()
    APPEND = auto()
    REMOVE = auto()
    MOVE = auto()
    TOUCH = auto()
    MAKE_FOLDER = auto()


@dataclass(frozen=True)
class FileChange:
    effect: Effect
    path: Path
    destination: Path | None = None  # of a move


@dataclass
class Place:
    """What a shell's words are relative to."""

    folder: Path
    environment: dict[str, str]
    variables: dict[str, list[str]] = field(default_factory=dict)  # a loop's has several values

    def expand(self, word: str) -> list[str]:
        """Nothing, if only running a command would tell."""
        if found := _BRACES.search(word):
            choices = found[1].split(",")
        elif found := _VARIABLE.search(word):
            name = found[1] or found[2]
            values = self.variables.get(name, [self.environment[name]] if name in self.environment else [])
            choices = [each for each in values if "$" not in each]
        else:
            word = os.path.expanduser(word)
            return [] if not word or "$" in word or "`" in word else glob.glob(word, root_dir=self.folder) or [word]
        return [
            name for choice in choices for name in self.expand(word[: found.start()] + choice + word[found.end() :])
        ]


def goes_on_in_background(words: Sequence[str]) -> bool:
    return any(map(_BACKGROUND.search, words))


def changes_by_words(words: Sequence[str], place: Place) -> Iterator[FileChange]:
    """A change that then does not happen does no harm."""
    program = os.path.basename(words[0]) if words else ""
    flags = {flag for word in words[1:] if re.fullmatch(r"-\w+", word) for flag in word[1:]}
    operands = [word for word in words[1:] if not word.startswith("-")]
    if program in _SHELLS and "c" in flags and operands:
        yield from _changes_by_line(operands[0], place)
    elif program in _PROGRAMS:
        yield from _changes_by(program, flags, [os.path.join(place.folder, each) for each in operands])


def _changes_by_line(line: str, place: Place) -> Iterator[FileChange]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    words: list[str] = []
    with suppress(ValueError):  # an open quote, which the shell will reject
        tokens = iter([*lexer, ";"])
        for token in tokens:
            if _REDIRECTION.fullmatch(token):
                words = words[:-1] if words and words[-1].isdigit() else words  # the 2 of `2>`
                yield from _redirected(token, [os.path.join(place.folder, each) for each in place.expand(next(tokens))])
            elif token and _SEPARATORS.issuperset(token):
                yield from _changes_by_statement(list(dropwhile(_BEFORE_A_COMMAND.__contains__, words)), place)
                words = []
            else:
                words.append(token)


def _changes_by_statement(words: list[str], place: Place) -> Iterator[FileChange]:
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        place.variables[assignment[1]], words = place.expand(assignment[2]), words[1:]
    match words:
        case ["cd", name]:
            place.folder = resolved(place.folder.joinpath(*place.expand(name)[:1]))
        case ["for", variable, "in", *values]:
            place.variables[variable] = [name for value in values for name in place.expand(value)]
        case [program, *_] if os.path.basename(program) in _SHELLS:
            yield from changes_by_words(words, place)
        case [program, *rest] if os.path.basename(program) in _PROGRAMS:
            yield from changes_by_words([program, *(name for word in rest for name in place.expand(word))], place)


def _changes_by(program: str, flags: set[str], names: list[str]) -> Iterator[FileChange]:
    match program:
        case "rm" | "rmdir" | "unlink":
            yield from (FileChange(Effect.REMOVE, each) for name in names for each in tree(entry(name)))
        case "mkdir":
            for path in map(entry, names):
                missing = (each for each in (*reversed(path.parents), path) if not os.path.lexists(each))
                yield from (FileChange(Effect.MAKE_FOLDER, each) for each in missing)
        case "touch":
            yield from (FileChange(Effect.TOUCH, resolved(name)) for name in names)
        case "tee":
            yield from _redirected(">>" if "a" in flags else ">", names)
        case _ if len(names) > 1:
            *sources, target = [*names[1:], names[0]] if "t" in flags else names
            is_name = "T" in flags or (program == "ln" and "n" in flags and os.path.islink(target))
            for source in sources:
                name = os.path.basename(source.rstrip("/"))  # which for `src/.` is the folder itself
                place = resolved(target) / name if os.path.isdir(target) and not is_name else entry(target)
                yield from _transferred(program, entry(source), place)


def _transferred(program: str, source: Path, destination: Path) -> Iterator[FileChange]:
    yield FileChange(Effect.REMOVE, destination)  # which `-f` and `mv` may do first
    if program == "mv":
        yield FileChange(Effect.MOVE, source, destination)
    elif program == "cp":
        yield from (FileChange(Effect.WRITE, resolved(destination / each.relative_to(source))) for each in tree(source))
    yield FileChange(Effect.TOUCH, destination)


def _redirected(operator: str, names: list[str]) -> Iterator[FileChange]:
    if ">" in operator and not operator.endswith("&"):
        yield from (FileChange(Effect.APPEND if ">>" in operator else Effect.WRITE, resolved(name)) for name in names)
