"""How many mistakes lint finds when they are planted, one at a time, in public repositories.

python benchmarks/mutants.py FOLDER [--seed 1]

FOLDER holds each repository of repositories.tsv and repositories-attention.tsv at its commit, in a folder called
`owner+name`. Nothing in it is run or changed.
Each repository gets up to two mutants of each kind:

  flip  `batch_first` is switched on a layer that is called
  view  a permute or transpose beside a layer becomes a reshape to the same sizes
  last  `out[:, -1]` on a layer's output becomes `out[-1]`
  attention  `batch_first` is switched on one of torch's attention layers

A mutant is caught if it has a finding that the unchanged repository lacks. Some edits change nothing, as when an axis
has size 1, so not all can be caught.
"""

import argparse
import ast
import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rnnguard import rules
from rnnguard.lint.linter import lint
from rnnguard.lint.project.discovery import find_files
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.notebooks import read_cells
from rnnguard.lint.project.sources import Unit, Unreadable, decode, read_bytes
from rnnguard.report.settings import load_settings

KINDS = ("flip", "view", "last", "attention")
PER_KIND = 2
MAX_HOPS = 3  # assignments between a layer and a transpose

LAYERS = {"RNN", "GRU", "LSTM"}
CELLS = {name + "Cell" for name in LAYERS}
ATTENTION = {"MultiheadAttention", "Transformer", "TransformerEncoderLayer", "TransformerDecoderLayer"}
TORCH_NN = ("nn", "torch.nn", "th.nn", "t.nn", "T.nn")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
KEEPS_LAYOUT = re.compile(r"drop|relu|tanh|norm|contiguous|^ln|^to$|^float$|pad_packed_sequence", re.IGNORECASE)

Statement = ast.Assign | ast.Return | ast.Expr | ast.AugAssign


class Place(NamedTuple):
    path: Path
    cell: int | None
    line: int


class Mutant(NamedTuple):
    kind: str
    unit: Unit
    node: ast.expr
    new: str
    lines: set[int]  # which must have no finding already

    @property
    def places(self) -> set[Place]:
        return {Place(self.unit.path, self.unit.cell, line) for line in self.lines}

    def content(self) -> bytes:
        """The whole file, with its line numbers as they were."""
        node, lines = self.node, self.unit.text.encode().split(b"\n")
        first, last = node.lineno, node.end_lineno or node.lineno
        missing = last - first - self.new.count("\n")
        new = "(" + self.new + "\n" * missing + ")" if missing > 0 else self.new
        lines[first - 1 : last] = [
            lines[first - 1][: node.col_offset] + new.encode() + lines[last - 1][node.end_col_offset :]
        ]
        if not self.unit.cell:
            return b"\n".join(lines)
        notebook = json.loads(self.unit.path.read_bytes())
        notebook["cells"][self.unit.cell - 1]["source"] = b"\n".join(lines).decode()
        return json.dumps(notebook).encode()


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Without those of the definitions in it."""
    for child in ast.iter_child_nodes(scope):
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            yield child
            yield from own_nodes(child)


def integer(node: ast.expr) -> int | None:
    return int(text) if re.fullmatch(r"-?\d+", text := ast.unparse(node)) else None


def read_by(node: ast.AST) -> set[str]:
    """The variables whose values an expression reads: `x.size(0)` and `x.shape` do not count."""
    if isinstance(node, ast.Attribute) and node.attr in ("size", "shape", "device", "dtype"):
        return set()
    if isinstance(node, ast.Name):
        return {node.id} - {"self", "torch", "F", "nn"}
    return set().union(*map(read_by, ast.iter_child_nodes(node)))


def stored_by(statement: ast.Assign) -> set[str]:
    nodes = (node for target in statement.targets for node in ast.walk(target))
    return {node.id for node in nodes if isinstance(node, ast.Name)} - {"self", "_"}


def as_reshape(node: ast.AST) -> str | None:
    """A reshape with the sizes that a permute or transpose gives."""
    match node:
        case ast.Call(func=ast.Attribute(value=tensor, attr="permute" | "transpose" as name), args=args, keywords=[]):
            if ast.unparse(tensor) == "torch" and args:
                tensor, *args = args
        case _:
            return None
    args = args[0].elts if len(args) == 1 and isinstance(args[0], ast.Tuple | ast.List) else args
    order = [at for at in map(integer, args) if at is not None]
    if len(order) < len(args) or ast.unparse(tensor) in ("np", "numpy"):
        return None
    if name == "transpose":  # beside a recurrent layer, the rank is taken to be 3
        if len(order) != 2 or not all(-3 <= at < 3 for at in order):
            return None
        a, b = order[0] % 3, order[1] % 3
        order = [b if at == a else a if at == b else at for at in range(3)]
    variable = tensor.id if isinstance(tensor, ast.Name) else "_m"
    head = variable if isinstance(tensor, ast.Name) else f"(_m := {ast.unparse(tensor)})"
    return None if order == sorted(order) else f"{head}.reshape({', '.join(f'{variable}.size({at})' for at in order)})"


def takes_last_step(node: ast.AST, outputs: set[str]) -> bool:
    if not (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and isinstance(node.slice, ast.Tuple)):
        return False
    return ast.unparse(node.value) in outputs and list(map(ast.unparse, node.slice.elts)) in (
        [":", "-1"],
        [":", "-1", ":"],
    )


def keeps_layout(value: ast.expr) -> bool:
    function = getattr(value, "func", None)
    moves = any(isinstance(node, ast.Subscript) or as_reshape(node) for node in ast.walk(value))
    return not moves and bool(KEEPS_LAYOUT.search(getattr(function, "attr", getattr(function, "id", ""))))


class Planter:
    """The mutants of one file, or one cell."""

    def __init__(self, unit: Unit, tree: ast.Module, imported: set[str]) -> None:
        self.unit, self.tree, self.imported = unit, tree, imported
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def mutants(self) -> Iterator[Mutant]:
        calls = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]
        built: dict[tuple[ast.AST, str], list[ast.Call]] = {}  # by class and name
        for call in calls:
            if self.builds(call, LAYERS | CELLS) and isinstance(statement := self.around(call, ast.stmt), ast.Assign):
                built.setdefault((self.around(call, ast.ClassDef), ast.unparse(statement.targets[0])), []).append(call)
        used: dict[tuple[ast.AST, str], list[ast.Call]] = {}
        for call in calls:
            if (key := (self.around(call, ast.ClassDef), ast.unparse(call.func))) in built:
                used.setdefault(key, []).append(call)
        for key, buildings in built.items():
            if not all(map(self.is_packed, used.get(key, []))):
                layers = (each for each in buildings if self.builds(each, LAYERS))
                yield from (mutant for each in layers for mutant in self.flips("flip", each, used[key]))
        for call in calls:
            if self.builds(call, ATTENTION) and isinstance(self.around(call, ast.ClassDef), ast.ClassDef):
                yield from self.flips("attention", call, [])
        near = [each for key, group in used.items() for call in group for each in self.near(call, built[key][0])]
        first = {each.node: each for each in reversed(near)}
        yield from (each for each in near if first[each.node] is each)

    def around(self, node: ast.AST, kinds: type | tuple[type, ...]) -> ast.AST:
        """The whole tree, if there is nothing smaller."""
        while node in self.parents and not isinstance(node := self.parents[node], kinds):
            pass
        return node

    def builds(self, call: ast.Call, names: set[str]) -> bool:
        if isinstance(call.func, ast.Attribute):
            return call.func.attr in names and ast.unparse(call.func.value) in TORCH_NN
        return isinstance(call.func, ast.Name) and call.func.id in names & self.imported

    def statements(self, call: ast.Call) -> list[Statement]:
        nodes = own_nodes(self.around(call, FUNCTIONS))
        return sorted((node for node in nodes if isinstance(node, Statement)), key=lambda node: node.lineno)

    def is_packed(self, call: ast.Call) -> bool:
        """Then the layer's own `batch_first` has no effect."""
        sources: list[ast.AST] = [*call.args[:1]]
        if call.args and isinstance(given := call.args[0], ast.Name):
            earlier = (each for each in self.statements(call) if (each.end_lineno or 0) < call.lineno)
            sources += (each for each in earlier if isinstance(each, ast.Assign) and given.id in stored_by(each))
        return any(re.search(r"\bpack_(padded_)?sequence\(", ast.unparse(each)) for each in sources[-1:])

    def flips(self, kind: str, building: ast.Call, calls: list[ast.Call]) -> Iterator[Mutant]:
        settings = {keyword.arg: keyword.value for keyword in building.keywords}
        if len(building.args) > 4 or None in settings:
            return
        lines = {line for each in (building, *calls) for line in range(each.lineno, (each.end_lineno or 0) + 1)}
        if isinstance(given := settings.get("batch_first"), ast.Constant):
            yield Mutant(kind, self.unit, given, str(not given.value), lines)
        elif given is None and (arguments := [*building.args, *settings.values()]):
            last = max(arguments, key=lambda node: (node.lineno, node.col_offset))
            yield Mutant(
                kind, self.unit, last, f"{ast.get_source_segment(self.unit.code, last)}, batch_first=True", lines
            )

    def near(self, call: ast.Call, building: ast.Call) -> Iterator[Mutant]:
        here, body = self.around(call, ast.stmt), self.statements(call)
        line = getattr(here, "lineno", 0)
        nodes = list(feeding(call, [each for each in body if each.lineno < line]))
        if isinstance(here, ast.Assign):
            outputs = outputs_of(here, call) if self.builds(building, LAYERS) else set()
            nodes += following(stored_by(here), outputs, [each for each in body if each.lineno > line])
        for node in nodes:
            if isinstance(node, ast.Subscript):
                yield Mutant("last", self.unit, node, f"{ast.unparse(node.value)}[-1]", {node.lineno, call.lineno})
            elif new := as_reshape(node):
                yield Mutant("view", self.unit, node, new, {node.lineno, call.lineno})


def feeding(call: ast.Call, earlier: list[Statement]) -> Iterator[ast.Call]:
    """The calls that make a layer's input."""
    sources = call.args[:1]
    wanted = set().union(*map(read_by, sources))
    for statement in reversed(earlier):
        if isinstance(statement, ast.Assign) and stored_by(statement) & wanted and len(sources) <= MAX_HOPS:
            sources.append(statement.value)
            wanted = (wanted - stored_by(statement)) | read_by(statement.value)
    return (node for source in sources for node in ast.walk(source) if isinstance(node, ast.Call))


def outputs_of(statement: ast.Assign, call: ast.Call) -> set[str]:
    """The name of the output, as distinct from the state."""
    target = statement.targets[0]
    if isinstance(target, ast.Tuple) and statement.value is call:
        target = target.elts[0]
    elif not (isinstance(statement.value, ast.Subscript) and integer(statement.value.slice) == 0):
        return set()
    return {target.id} if isinstance(target, ast.Name) else set()


def following(results: set[str], outputs: set[str], later: list[Statement]) -> Iterator[ast.Call | ast.Subscript]:
    """The calls on a layer's results, and the indices that take its output's last step."""
    hops = 0
    for statement in later:
        for node in ast.walk(statement.value) if statement.value else ():
            if (isinstance(node, ast.Call) and hops < MAX_HOPS and read_by(node) & results) or (
                isinstance(node, ast.Subscript) and takes_last_step(node, outputs)
            ):
                yield node
        if isinstance(statement, ast.Assign):
            used, stored = read_by(statement.value), stored_by(statement)
            outputs = outputs | stored if used & outputs and keeps_layout(statement.value) else outputs - stored
            hops += bool(used & results)
            results = results | stored if used & results else results - stored


def mutants_of(path: Path) -> Iterator[Mutant]:
    trees: dict[Unit, ast.Module] = {}
    with suppress(Unreadable):
        content = read_bytes(path)
        units = read_cells(path, content) if path.suffix == ".ipynb" else [Unit(path, decode(content))]
        for unit in units if re.search(b"LSTM|GRU|RNN|Transformer|MultiheadAttention", content) else ():
            with suppress(Unreadable):
                trees[unit] = unit.parse()
    imports = (node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    imported = {alias.name for node in imports if node.module == "torch.nn" for alias in node.names}
    for unit, tree in trees.items():
        yield from Planter(unit, tree, imported).mutants()


def findings(repository: Path, changed: dict[Path, bytes]) -> set[tuple[Place, str]]:
    settings = load_settings(rules.catalogue(), Path(__file__).parent)
    files = find_files([repository], lambda _: settings, Gaps())
    results = lint(files, lambda _: settings, Gaps(), read=lambda path: changed.get(path) or read_bytes(path))
    return {(Place(Path(each.path), each.location.cell, each.line), each.code) for each in results.findings}


def chosen(repository: Path, seed: str, faulty: set[Place]) -> Iterator[Mutant]:
    files = sorted(path for path in repository.rglob("*") if path.suffix in (".py", ".ipynb"))
    found = [each for path in files if ".ipynb_checkpoints" not in path.parts for each in mutants_of(path)]
    for kind in KINDS:
        pool = [each for each in found if each.kind == kind and faulty.isdisjoint(each.places)]
        random.Random(f"{seed}/{repository.name}/{kind}").shuffle(pool)
        yield from pool[:PER_KIND]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", default="1")
    options = parser.parse_args()
    folder = options.folder.resolve()

    def show(result: str, what: str, place: Place) -> None:
        print(result, what, place.path.relative_to(folder), place.cell or "", place.line, sep="\t", flush=True)

    planted, caught = Counter[str](), Counter[str]()
    for repository in sorted(path for path in folder.iterdir() if path.is_dir()):
        before = findings(repository, {})
        for place, code in sorted(before, key=str):
            show("unchanged", code, place)
        for mutant in chosen(repository, options.seed, {place for place, _ in before}):
            is_caught = bool(findings(repository, {mutant.unit.path: mutant.content()}) - before)
            planted[mutant.kind] += 1
            caught[mutant.kind] += is_caught
            show(
                "caught" if is_caught else "missed",
                mutant.kind,
                Place(mutant.unit.path, mutant.unit.cell, mutant.node.lineno),
            )
    print(*(f"{kind}={caught[kind]}/{planted[kind]}" for kind in KINDS), f"all={caught.total()}/{planted.total()}")


if __name__ == "__main__":
    main()
