"""What can lead to a layer, told from the text alone, so that the rest need not be parsed or followed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rnnguard.lint.project.modules import LIBRARIES, Project

MAX_IMPORT_HOPS = 6  # from a file with a recurrent layer to the script that trains it
MAX_DISTANCE = 5
MAX_IMPORTED_DISTANCE = 3
MAX_PACKAGE_CHARACTERS = 500_000  # in the files that can lead to a layer

Distances = dict[str, int]  # for each name, how many definitions lie between it and a layer

_ATTENTION_SIGNS = ("MultiheadAttention", "nn.Transformer", "coderLayer(", "scaled_dot_product_attention")
_BLOCKS = r"MultiheadAttention|Transformer(?:En|De)coderLayer"
_ATTENTION = re.compile(rf"\b(?:{_BLOCKS}|nn\.Transformer\w*|scaled_dot_product_attention)\(")
_ATTENTION_FROM_TORCH = re.compile(
    rf"nn\.(?:{_BLOCKS}|Transformer)|F\.scaled_dot_product_attention|functional\.scaled_dot_product_attention"
    rf"|from torch\.nn[\w.]* import (?:\([^()]{{0,2000}}|[^\n]{{0,400}})\b(?:{_BLOCKS})"
)
_SIGNS = ("LSTM", "GRU", "RNN", "pack_padded_sequence", "rnnguard", "getattr(nn")
_LAYER = re.compile(r"\b(?:(?:LSTM|GRU|RNN)(?:Cell)?|pack_padded_sequence|rnnguard|getattr\((?:torch\.)?nn)\b")
_FROM_TORCH = re.compile(
    r"\.(?:LSTM|GRU|RNN)(?:Cell)?\b|pack_padded_sequence|getattr\((?:torch\.)?nn\b|(?:from|import) rnnguard"
    r"|from torch\.nn[\w.]* import (?:\*|(?:\([^()]{0,2000}|[^\n]{0,400})\b(?:LSTM|GRU|RNN))"
)
_IMPORT = re.compile(r"\n[ \t]*+(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^()]*|(?:[^\n#;\\]|\\\n)*)")
_STATEMENT = re.compile(r"\n(?=[^\W\d]|@)")  # at the top level
_DEFINITION = re.compile(r"(?:class|def)\s+(\w+)")
_BOUND = re.compile(r"^ {0,4}(?:(?:class|def) +(\w+)|(\w+)[^=(\n]{0,200}=)", re.MULTILINE)
_ALIAS = re.compile(r"\b(?:LSTM|GRU|RNN|pack_padded_sequence)\w{0,4} as (\w+)")
_WORDS_ONLY = bytes(code if code > 127 or chr(code).isalnum() or chr(code) == "_" else 32 for code in range(256))
_REMARK = re.compile(r'\n[ \t]*+(?:#.*|r?"""(?:[^"]++|"(?!""))*+""")')  # comment lines and docstrings


class _Import(NamedTuple):
    file: Path
    name: str  # empty for the module itself
    alias: str


class _Statement(NamedTuple):
    """One of the top level."""

    text: str
    words: set[bytes]
    mentions_layer: bool


class Relevance:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._texts = {path: "\n".join([unit.code for unit in units]) for path, units in project.units.items()}
        self._statements: dict[Path, list[_Statement]] = {}
        self._seeds = {path for path, text in self._texts.items() if uses_layer(text)}
        self._imports = {path: list(self._imported(path)) for path in self._texts if self._seeds}
        self.names: dict[Path, Distances] = {}  # in each file, those that can lead to a layer
        self.defined: defaultdict[Path, set[str]] = defaultdict(set)  # those of them that its top level defines
        self.scripts: set[Path] = set()  # files whose top level uses such a name
        importers: defaultdict[Path, set[Path]] = defaultdict(set)
        for path, imports in self._imports.items():
            for each in imports:
                importers[each.file].add(path)
        for path in self._seeds:
            self._spread(path, dict.fromkeys(_ALIAS.findall(self._texts[path]), -1))
        frontier = self._seeds
        for _ in range(MAX_IMPORT_HOPS):
            offers = {user: self._offered_to(user) for user in set().union(*map(importers.__getitem__, frontier))}
            frontier = {user for user, offered in offers.items() if offered.keys() - self.names.get(user, {})}
            for user in frontier:
                self._spread(user, offers[user])

    def in_large_packages(self) -> set[Path]:
        """The relevant files that are part of a library, where nearly everything leads to everything else."""
        sizes: Counter[str] = Counter()
        for path in self.names:
            sizes[self._project.package_of(path)] += len(self._texts[path])
        large = {package for package, size in sizes.items() if package and size > MAX_PACKAGE_CHARACTERS}
        return {path for path in self.names if self._project.package_of(path) in large}

    def within_reach(self) -> set[Path]:
        """The files whose definitions are followed: the relevant ones, and what they import."""
        nearby = {each.file for path in self.names for each in self._imports[path]}
        gathered = {each.file for path in nearby if path.name == "__init__.py" for each in self._imports[path]}
        return nearby.union(self.names, gathered)

    def _offered_to(self, path: Path) -> Distances:
        offered: Distances = {}
        for file, name, alias in self._imports[path]:
            names = self.names.get(file, {})
            if name == "*":
                offered |= names
            elif name in names:
                offered[alias] = names[name]
            elif names and not name:
                uses = re.findall(rf"{re.escape(alias)}(?:\.(\w+)|,)", self._texts[path])  # or `getattr(module, ...)`
                if distances := [names[use] if use else min(names.values()) for use in uses if not use or use in names]:
                    offered[alias.rpartition(".")[2]] = min(distances)
        # A file that has nothing to do with torch matters only if it names a model itself.
        reach = MAX_IMPORTED_DISTANCE if path.name == "__init__.py" or "torch" in self._texts[path] else 1
        return {name: distance for name, distance in offered.items() if distance <= reach}

    def _spread(self, path: Path, offered: Distances) -> None:
        """Find the file's own names that depend on the offered ones, or on a layer."""
        names = self.names[path] = self.names.get(path, {}) | offered
        if path not in self._statements:
            self._statements[path] = list(_statements(self._texts[path], is_seed=path in self._seeds))
        for distance in range(MAX_DISTANCE + 1):
            nearer = {name.encode(errors="replace") for name, each in names.items() if each == distance - 1}
            for statement, words, mentions_layer in self._statements[path]:
                if (mentions_layer and not distance) or not nearer.isdisjoint(words):
                    self._take(path, statement, distance)

    def _take(self, path: Path, statement: str, distance: int) -> None:
        names = self.names[path]
        if definition := _DEFINITION.match(statement):
            bound = [definition[1]]
            self.defined[path].add(definition[1])
        else:
            self.scripts.add(path)
            # What the `__main__` block binds is not there to be imported.
            bound = [] if "__main__" in statement[:30] else [a or b for a, b in _BOUND.findall(statement)]
        names.update({name: min(distance, names.get(name, distance)) for name in bound})

    def _imported(self, path: Path) -> Iterator[_Import]:
        project = self._project
        for dots, package, listed in _IMPORT.findall(f"\n{self._texts[path]}"):
            if not dots and (package or listed).partition(".")[0] in LIBRARIES:
                continue
            base = project.resolve(path, package, len(dots)) if dots or package else ""
            if base is None:
                continue
            entries = re.sub(r"#.*|[(\\]", "", listed).split(",")
            for words in filter(None, map(str.split, entries)):
                module = f"{base}/{words[0]}" if base else project.resolve(path, words[0])
                if module and (file := project.file_of(module)):
                    yield _Import(file, "", words[-1])
                if file := project.file_of(base):
                    yield _Import(file, words[0], words[-1])


def _statements(text: str, is_seed: bool) -> Iterator[_Statement]:
    for each in _STATEMENT.split(_REMARK.sub("", f"\n{text}")):
        if not each.startswith(("import ", "from ", "__all__")) or ";" in each:
            words = set(each.encode(errors="replace").translate(_WORDS_ONLY).split())
            yield _Statement(each, words, is_seed and _mentions_layer(each))


def _mentions_layer(text: str) -> bool:
    return _builds_attention(text) or (any(sign in text for sign in _SIGNS) and bool(_LAYER.search(text)))


def _builds_attention(text: str) -> bool:
    return any(sign in text for sign in _ATTENTION_SIGNS) and bool(_ATTENTION.search(text))


def uses_layer(text: str) -> bool:
    if _builds_attention(text) and _ATTENTION_FROM_TORCH.search(text):
        return True
    return any(sign in text for sign in _SIGNS) and bool(_FROM_TORCH.search(text))
