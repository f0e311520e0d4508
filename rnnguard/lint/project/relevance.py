"""What can lead to a layer, told from the tokens alone, so that the rest need not be parsed or followed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rnnguard.lint.project import bindings, tokens
from rnnguard.lint.project.layer_names import LayerNames, may_name_layer
from rnnguard.lint.project.modules import Project

MAX_IMPORT_HOPS = 6  # from a file with a recurrent layer to the script that trains it
MAX_DISTANCE = 5  # in definitions between a name and a layer
MAX_IMPORTED_DISTANCE = 3  # the same, for a name that another file imports
MAX_PACKAGE_CHARACTERS = 500_000  # in the files that can lead to a layer

Distances = dict[str, int]  # for each name, how many definitions lie between it and a layer

_DEFINITION = re.compile(r"^(?:class|def)\s+(\w+)", re.MULTILINE)
_RESHAPES = {b"view", b"reshape", b"rearrange", b"unflatten"}
_MAIN_BLOCK = re.compile(r"if\b.*\b__name__\b")


class _Statement(NamedTuple):
    """One of the top level."""

    code: str
    words: set[bytes]
    mentions_layer: bool
    writes_layer: bool
    defines: str  # the name of a class or function


class Relevance:
    """A word that only looks like a leading name counts as one: to follow too much costs nothing but time."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._bare = {path: [tokens.bare(unit.code) for unit in units] for path, units in project.units.items()}
        self._texts = {path: "\n".join(units) for path, units in self._bare.items()}
        self._statements: dict[Path, list[_Statement]] = {}
        self._binders: defaultdict[tuple[Path, str], dict[str, bool]] = defaultdict(dict)  # code: mentions a layer
        written = {path: list(tokens.imports(text)) for path, text in self._texts.items()}
        layers = {path: LayerNames(text, written[path]) for path, text in self._texts.items() if may_name_layer(text)}
        self._seeds = {path: each for path, each in layers.items() if each.are_used}
        self._imports = {path: list(project.resolved(path, written[path])) for path in self._texts if self._seeds}
        self.names: dict[Path, Distances] = {}  # in each file, those that can lead to a layer
        self.defined: defaultdict[Path, set[str]] = defaultdict(set)  # those of them that its top level defines
        self.scripts: set[Path] = set()  # files whose top level uses such a name
        importers: defaultdict[Path, set[Path]] = defaultdict(set)
        for path, imports in self._imports.items():
            for each in imports:
                importers[each.file].add(path)
        for path, seed in self._seeds.items():
            self._spread(path, dict.fromkeys(seed.imported, -1))
        frontier = set(self._seeds)
        for _ in range(MAX_IMPORT_HOPS):
            offers = {user: self._offered_to(user) for user in set().union(*map(importers.__getitem__, frontier))}
            frontier = {user for user, offered in offers.items() if offered.keys() - self.names.get(user, {})}
            for user in frontier:
                self._spread(user, offers[user])

    def in_large_packages(self) -> set[Path]:
        """The relevant files that are part of a library, where nearly everything leads to everything else."""
        sizes: Counter[str] = Counter()
        for path in self.names:
            sizes[self._project.package_of(path)] += sum(len(unit.code) for unit in self._project.units[path])
        large = {package for package, size in sizes.items() if package and size > MAX_PACKAGE_CHARACTERS}
        return {path for path in self.names if self._project.package_of(path) in large}

    def written_layers(self) -> dict[Path, set[str]]:
        """The definitions that write attention or a recurrence out, and those that reshape for one of them."""

        def defining(path: Path, names: set[str]) -> set[str]:
            words = {name.encode(errors="replace") for name in names}
            users = (each for each in self._statements[path] if each.defines and not words.isdisjoint(each.words))
            return {each.defines for each in users if each.writes_layer or not _RESHAPES.isdisjoint(each.words)}

        written = {
            path: {each.defines for each in self._statements[path] if each.defines and each.writes_layer}
            for path in self._seeds
        }
        imported = {
            path: {
                name if each.name == "*" else each.alias
                for each in self._imports[path]
                for name in written.get(each.file, ())
                if each.name in (name, "*")
            }
            for path in self.names
        }
        return {path: defining(path, names | written.get(path, set())) for path, names in imported.items()}

    @property
    def has_written_cell(self) -> bool:
        return any(seed.writes_cell(self._texts[path]) for path, seed in self._seeds.items())

    def within_reach(self, in_library: set[Path]) -> set[Path]:
        """The files whose definitions are followed: the relevant ones, what they import, and the modules of those."""
        nearby = {each.file for path in self.names for each in self._imports[path]}
        gathered = {each.file for path in nearby if path.name == "__init__.py" for each in self._imports[path]}
        direct = {each.file for path in self.names.keys() - in_library for each in self._imports[path]}
        further = {each.file for path in direct for each in self._imports[path]}
        starred = {each.file for path in direct for each in self._imports[path] if each.name == "*"}
        modules = (path for path in further if "def forward" in self._texts[path])
        return nearby.union(self.names, gathered, starred, modules)

    def really_leads(self, path: Path, name: str) -> bool:
        """Whether a leading name still is one when each word on the way is looked up in its scope."""
        pending, seen = [(path, name)], set()
        while pending:
            path, name = key = pending.pop()
            if key in seen or name not in self.names.get(path, ()):
                continue
            seen.add(key)
            binders, imports = self._binders[key], self._imports[path]
            is_module = any(not each.name and each.alias.rpartition(".")[2] == name for each in imports)
            if is_module or self.names[path][name] < 0 or any(binders.values()):
                return True
            pending += [(path, used) for code in binders for used in self._used_by(path, code)]
            pending += [(each.file, each.name) for each in imports if each.alias == name]
            pending += [(each.file, name) for each in imports if each.name == "*"]
        return False

    def _used_by(self, path: Path, code: str) -> set[str]:
        """After `import nets.small`, that module is known by its last word."""
        names = bindings.read(code)
        dotted = (each.alias.split(".") for each in self._imports[path] if each.alias in code)
        return names | {words[-1] for words in dotted if words[0] in names}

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
            self._statements[path] = list(self._split(path))
        for distance in range(MAX_DISTANCE + 1):
            nearer = {name.encode(errors="replace") for name, each in names.items() if each == distance - 1}
            for statement in self._statements[path]:
                # Such a layer is run by itself, so what only uses it is no starting point, unless it trains.
                is_source = statement.writes_layer if distance == 1 else statement.mentions_layer and not distance
                if is_source or not nearer.isdisjoint(statement.words):
                    self._take(path, statement, distance)

    def _take(self, path: Path, statement: _Statement, distance: int) -> None:
        names = self.names[path]
        if statement.defines:
            bound = {statement.defines}
            self.defined[path].add(statement.defines)
        else:
            self.scripts.add(path)
            # What the `__main__` block binds is not there to be imported.
            is_main = _MAIN_BLOCK.match(statement.code)
            bound = set() if is_main else bindings.bound(statement.code, partial(self._uses_leading_name, path))
        for name in bound:
            names[name] = min(distance, names.get(name, distance))
            self._binders[path, name][statement.code] = statement.mentions_layer or statement.writes_layer

    def _uses_leading_name(self, path: Path, code: str, others: set[str]) -> bool:
        words = tokens.words(code)
        if path in self._seeds and self._seeds[path].are_in(code, words):
            return True
        return any(name in others or name in self.names[path] for name in map(bytes.decode, words))

    def _split(self, path: Path) -> Iterator[_Statement]:
        layers = self._seeds.get(path)
        for code in (each for unit in self._bare[path] for each in tokens.statements(unit)):
            if not code.startswith(("import ", "from ", "__all__")) or ";" in code:
                words, definition = tokens.words(code), _DEFINITION.search(code)
                mentions_layer = layers is not None and layers.are_in(code, words)
                attends = layers is not None and layers.writes_layer(code)
                yield _Statement(code, words, mentions_layer, attends, definition[1] if definition else "")
