"""Where the interpreter starts: a file as a script, and then what no script reaches."""

import ast
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.specs.attention import ATTENTION
from rnnguard.algebra.values import Value
from rnnguard.lint.across_runs import LayoutsShown, layouts_shown
from rnnguard.lint.core.choices import Variant
from rnnguard.lint.core.conditions import Remark
from rnnguard.lint.core.machine import Call, Frame, Machine, OutOfSteps
from rnnguard.lint.core.objects import (
    Class,
    Function,
    Instance,
    Items,
    LibraryObject,
    Mapping,
    Module,
    Obj,
    Partial,
    Table,
    Unknown,
    parts_of,
)
from rnnguard.lint.core.ranks import InferredRanks
from rnnguard.lint.coverage import CoverageOfRuns
from rnnguard.lint.ignores import IgnoreComments
from rnnguard.lint.interpreter import alternatives, imports
from rnnguard.lint.interpreter.dispatch import InstrumentedInterpreter, Interpreter
from rnnguard.lint.libraries import losses, recurrent
from rnnguard.lint.project.modules import Project, module_of
from rnnguard.lint.project.relevance import Relevance
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.project.sources import Unit
from rnnguard.lint.project.syntax import walk
from rnnguard.lint.stack import with_roomy_stack
from rnnguard.report.coverage import Skipped
from rnnguard.report.terminal import count
from rnnguard.rules import Mistake, rule_of

MAX_RUNS = 4  # each learns ranks for the next
MAX_STEPS = 100_000  # for one run of one script, function or class
MAX_VARIANT_STEPS = 100_000  # for all the runs with other settings than the defaults
MAX_CHOICES = 3  # in one such run
MAX_MODEL_DEPTH = 5
MAX_DISTANCE = 1  # a definition that is further from a layer is followed only from a caller, unless it trains

_TRAINS = re.compile(r"\.backward\(|\.fit\(|DataLoader\(|^def main\(")
_PREDICTION = re.compile(r"(?:y_)?(?:pred|logit|out|score|hat)\w*")
_ENTRY_METHODS = ("training_step", "forward", "fit", "train", "run")

Definition = ast.FunctionDef | ast.ClassDef
Start = Callable[[Machine], None]


class _Offer(NamedTuple):
    path: Path
    start: Start
    variant: Variant
    goals: set[ast.AST]


class ProjectRuns:
    """All the runs over a project. What one has followed with real callers, the others leave alone."""

    def __init__(self, project: Project, relevance: Relevance, in_library: set[Path]) -> None:
        self.project = project
        self._relevance = relevance
        self._in_library = in_library  # there, only what builds a layer itself is a starting point
        self.remarks: list[Remark] = []
        self.shown: LayoutsShown = {}
        self.coverage = CoverageOfRuns(project)
        self._ignores = IgnoreComments(project)
        self._modules: dict[str, Module] = {}
        self._entered: set[ast.AST] = set()
        self._judged: set[ast.AST] = set()  # classes
        self._visited: set[ast.AST] = set()
        self._reached: set[ast.AST] = set()
        self._checked: set[ast.AST] = set()  # those of them that were reached with no other settings
        self._offers: deque[_Offer] = deque()
        self._tried: set[tuple[Start, Variant]] = set()
        self._variant_steps = 0

    @with_roomy_stack
    def run(self, scripts: list[Path], files: list[Path]) -> None:
        for path in scripts:
            if path not in self._in_library:
                self._run_script(path)
        self._run_offers()
        for kind in (ast.FunctionDef, ast.ClassDef):
            for path in files:
                self._run_leftovers(path, kind)
        for path in files:
            self._run_switches(path)
            self._run_written_layers(path)
        self._run_offers()
        self.project.gaps.passed_over += self.coverage.unchecked(files)
        self.project.gaps.passed_over += self._unfollowed(scripts, files)
        self.project.gaps.passed_over += self.coverage.shortcuts()
        self.remarks += self._ignores.unused()

    def _unfollowed(self, scripts: list[Path], files: list[Path]) -> Iterator[Skipped]:
        """The starting points that were not taken."""
        packages: Counter[str] = Counter()
        for path in files:
            further = {name for name, away in self.project.leading_names[path].items() if away > self._reach(path)}
            if path not in self._in_library:
                for unit, node in self._definitions(path, further):
                    is_reached = node in self._judged or not self._entered.isdisjoint((node, *node.body))
                    if not is_reached and self._relevance.really_leads(path, node.name):
                        yield NodeSite(unit, node).skipped(f"`{node.name}` leads to a layer, but no call was reached")
            elif further or path in scripts:
                packages[self.project.package_of(path)] += 1
        for package, left in packages.items():
            reason = (
                f"too much recurrent code to follow it from {count(left, 'file')}; a file that you name is followed"
            )
            yield Skipped(package, reason)

    def _run_script(self, path: Path) -> None:
        def start(machine: Machine) -> None:
            scope = imports.run_module(machine, imports.module_named(machine, module_of(path)), path, "__main__")
            machine.enter(Frame(self.project.units[path][0], scope, ""))
            _finish(machine)

        if self.project.units[path]:
            self.remarks += self._run(path, start)

    def _run_leftovers(self, path: Path, kind: type[Definition]) -> None:
        """Later definitions first: they tend to use the earlier ones."""
        for unit, node in reversed(list(self._starting_points(path, kind))):
            if node not in self._entered and node not in self._judged:
                self.remarks += self._run(path, _starter(unit, node, {}))

    def _run_switches(self, path: Path) -> None:
        """A model with a switch is meant to work both ways: judge the code that only the other way reaches."""
        for unit, node in self._starting_points(path, ast.ClassDef):
            for name, value in self._switches(node):
                seen = set(self._visited)
                remarks = self._run(path, _starter(unit, node, {name: value}))
                self.remarks += [each for each in remarks if each.node not in seen]

    def _run_written_layers(self, path: Path) -> None:
        """A layer is written for any sizes and any number of heads, so symbols show what a script's numbers hide."""
        for unit, node in self._definitions(path, self.project.written_layers.get(path, set())):
            if isinstance(node, ast.ClassDef):
                remarks = self._run(path, _starter(unit, node, {}, has_any_sizes=True))
                self.remarks += [each for each in remarks if rule_of(each.finding).mistake in Mistake.LAYOUT]

    def _switches(self, node: Definition) -> Iterator[tuple[str, bool]]:
        """`bidirectional`, and the settings under which a layer is built that no run has come to."""
        branches = [each for each in walk(node) if isinstance(each, ast.If)]
        tested = (part for each in branches for part in walk(each.test) if isinstance(part, ast.expr))
        if "bidirectional" in map(name_of, tested):
            yield "bidirectional", True
        for branch, arm in product(branches, (True, False)):
            if name_of(branch.test) and not alternatives.layers_in(branch, arm) <= self._checked:
                yield name_of(branch.test), arm

    def _run_offers(self) -> None:
        """Start again with other settings, where they lead to a model that no run has come to."""
        while self._offers and self._variant_steps < MAX_VARIANT_STEPS:
            path, start, variant, goals = self._offers.popleft()
            if not goals <= self._reached and (start, variant) not in self._tried:
                self._tried.add((start, variant))
                machine = self._settle(path, start, variant)
                self.coverage.add_variant(machine)
                self.remarks += _under(variant, machine.conditions.certain, self.project.every_way)

    def _reach(self, path: Path) -> int:
        return 0 if path in self._in_library else MAX_DISTANCE

    def _starting_points(self, path: Path, kind: type[Definition]) -> Iterator[tuple[Unit, Definition]]:
        distances = self.project.leading_names[path]
        names = {name for name, distance in distances.items() if not distance or path not in self._in_library}
        for unit, node in self._definitions(path, names):
            if isinstance(node, kind) and (distances[node.name] <= MAX_DISTANCE or _TRAINS.search(_text(unit, node))):
                yield unit, node

    def _definitions(self, path: Path, names: set[str]) -> Iterator[tuple[Unit, Definition]]:
        """A file that only imports what leads to a layer need not be parsed."""
        for unit, tree in self.project.trees(path) if names & self._relevance.defined[path] else ():
            yield from ((unit, node) for node in tree.body if isinstance(node, Definition) and node.name in names)

    def _run(self, path: Path, start: Start) -> list[Remark]:
        machine = self._settle(path, start, frozenset())
        self.coverage.add(machine)
        self.shown |= layouts_shown(machine)
        self._entered |= machine.entered
        self._visited |= machine.visited
        self._checked |= _reached_by(machine)
        self._judged |= {each.cls.node for each in machine.followed if each.cls}
        remarks = machine.conditions.certain
        found = {each.node for each in remarks if not each.finding.is_advice}
        more = [each for each in self._either_way(path, start, machine) if each.node not in found]
        return [each for each in remarks if each.node not in {other.node for other in more}] + more

    def _either_way(self, path: Path, start: Start, first: Machine) -> list[Remark]:
        """What is wrong however a layer's unknown flags are set, as the more favourable way shows it."""
        ways = []
        for variant in first.choices.ways() if self._variant_steps < MAX_VARIANT_STEPS else ():
            remarks = self._settle(path, start, variant).conditions.certain
            ways.append(list(_under(variant, remarks, keeps_all=False)))
        return min(ways, key=len, default=[])

    def _settle(self, path: Path, start: Start, variant: Variant) -> Machine:
        """The last run, once no more ranks are learnt."""
        ranks, gaps, variables = InferredRanks(), self.project.gaps, self.project.variables
        cut_short = len(gaps.unfinished) + len(gaps.faults)
        interpreter = InstrumentedInterpreter if variant or self.project.axes_log or variables else Interpreter
        for runs_left in reversed(range(MAX_RUNS)):
            machine = interpreter(self.project, self._modules, ranks, MAX_STEPS, variant)
            machine.may_be_repeated = runs_left > 0
            try:
                start(machine)
            except (OutOfSteps, RecursionError):
                reason = "followed only in part, because it is past the limit on steps or nesting"
                gaps.unfinished.append(self._at_the_top(path, reason))
            except Exception as error:
                if os.environ.get("RNNGUARD_STRICT"):
                    raise
                reason = f"a fault in rnnguard, not in your code, cut the check short: {error!r}"
                gaps.faults.append(Skipped(str(path), reason))  # the other files are still linted
            machine.journal.undo_all()
            for module in machine.loaded:
                module.scope = module.scope if module.is_reusable and not variant else None
            self._variant_steps += MAX_STEPS - machine.steps_left if variant else 0
            is_final = not (ranks.has_news and (machine.histories or machine.conditions.certain or machine.needs_ranks))
            if variables:
                variables.end_run(is_final or not runs_left)
            if is_final:
                break
            ranks.settle()
        is_whole = not machine.shortcuts and cut_short == len(gaps.unfinished) + len(gaps.faults)
        self._ignores.add(machine, is_whole)
        self._reached |= _reached_by(machine)
        offered = machine.choices.offered.items()
        self._offers += (_Offer(path, start, each, goals) for each, goals in offered if len(each) <= MAX_CHOICES)
        return machine

    def _at_the_top(self, path: Path, reason: str) -> Skipped:
        """What is said of a whole file is accepted on its first statement."""
        firsts = ((unit.cell, node.lineno) for unit, tree in self.project.trees(path) for node in tree.body)
        return Skipped(str(path), reason, *next(firsts, (None, None)))


def _reached_by(machine: Machine) -> set[ast.AST]:
    """Functions, models, and the calls that built a layer."""
    uses = (each for each in machine.layer_uses if each.is_certain)
    settled = (each for each in uses if len(each.built) == 1 or each.use.is_layout_known)
    return machine.reached.union(site.node for each in settled for site in each.built)


def _under(variant: Variant, remarks: list[Remark], keeps_all: bool) -> Iterator[Remark]:
    """Sizes often have to be changed along with a setting, but the layout does not. A fix might break the defaults."""
    note = f"this happens when {' and '.join(sorted(map(str, variant)))}"
    for each in remarks:
        if keeps_all or rule_of(each.finding).mistake in Mistake.LAYOUT:
            yield each._replace(finding=replace(each.finding, notes=(*each.finding.notes, note), fix=None))


def _starter(unit: Unit, node: Definition, settings: Table, has_any_sizes: bool = False) -> Start:
    def start(machine: Machine) -> None:
        module = imports.module_named(machine, module_of(unit.path))
        scope = module.scope or imports.run_module(machine, module, unit.path, "imported")
        machine.is_for_written_layers = machine.needs_ranks = has_any_sizes
        machine.conditions.certain.clear()  # the top level has had its own run
        machine.losses, machine.instances, machine.outputs = 0, [], []
        machine.enter(Frame(unit, scope, node.name))
        _call_definition(machine, scope.names.get(node.name), node, settings, has_any_sizes)
        _finish(machine)

    return start


def _call_definition(machine: Machine, found: Obj, node: Definition, settings: Table, has_any_sizes: bool) -> None:
    if isinstance(found, Function):
        machine.call(found, Call(found.node))
    initialiser = machine.attribute(found, "__init__", node) if isinstance(found, Class) else None
    if isinstance(initialiser, Function) and settings.keys() <= _parameters(initialiser):
        sizes = [name for name, each in initialiser.defaults.items() if type(each) is int and each > 0]
        symbols: Table = {name: Unknown(str(name), is_number=True) for name in sizes if has_any_sizes}
        machine.call(found, Call(initialiser.node, (), symbols | settings))
    elif isinstance(found, Class) and not isinstance(initialiser, Function) and not settings:
        machine.call(found, Call(node, more_args=True, more_kwargs=True))


def _finish(machine: Machine) -> None:
    """Call the models that were built and never called, and judge results that met no loss."""
    machine.reached |= {each.cls.node for each in machine.followed if each.cls}
    if not machine.losses:
        for result, site in machine.outputs:
            losses.suppose_trained(machine, result, site._replace(described=f"the code after {site}"))
    for model in list(machine.instances):
        if model not in machine.followed and _holds_layer(machine, model, MAX_MODEL_DEPTH):
            _call_alone(machine, model)
        elif machine.project.every_way:
            _call_other_methods(machine, model)


def _call_other_methods(machine: Machine, model: Instance) -> None:
    for name in _layer_methods(model):
        method = machine.method_of(model, name, model.cls.node) if model.cls else None
        function = method.function if isinstance(method, Partial) else None
        if isinstance(function, Function) and function.node not in machine.entered:
            machine.call(method, Call(function.node))


def _call_alone(machine: Machine, model: Instance) -> None:
    for name in (*_ENTRY_METHODS, *_layer_methods(model)):
        method = machine.method_of(model, name, model.cls.node) if model.cls else None
        if isinstance(method, Partial) and isinstance(function := method.function, Function):
            scored, layer_calls = machine.losses, len(machine.layer_uses)
            machine.last_followed = None
            is_forward = name in ("training_step", "forward")
            machine.model_depth += is_forward
            result = machine.call(method, Call(function.node))
            machine.model_depth -= is_forward
            if machine.losses == scored and is_forward:
                _call_loss(machine, model, result)
            if machine.losses == scored and is_forward:
                site = NodeSite(function.unit, function.node, f"the caller of `{name}`")
                losses.suppose_trained(machine, result, site)
                losses.suppose_trained_on_the_way(machine, result, site)
            if model in machine.followed or (name != "training_step" and len(machine.layer_uses) > layer_calls):
                return


def _call_loss(machine: Machine, model: Instance, result: Obj) -> None:
    """A method such as `loss(self, prediction, target)` is there for what `forward` returns."""
    prediction = next((each for each in parts_of(result) if isinstance(each, Value)), None)
    for name, method in model.cls.attributes.items() if model.cls and prediction else ():
        if isinstance(method, Function) and "loss" in str(name):
            parameters = [each.arg for each in method.node.args.args]
            if len(parameters) > 2 and _PREDICTION.fullmatch(parameters[1]):
                machine.call(method, Call(method.node, (model, prediction)))


def _layer_methods(model: Instance) -> Iterator[str]:
    """The names of the methods that call one of the model's own layers, such as `encode`."""
    layers = [
        name for name, each in model.attributes.items() if isinstance(each, LibraryObject) and recurrent.is_layer(each)
    ]
    for name, method in model.cls.attributes.items() if model.cls and layers else ():
        if isinstance(method, Function) and isinstance(method.node, ast.FunctionDef) and name not in _ENTRY_METHODS:
            text = _text(method.unit, method.node)
            if any(f"self.{layer}(" in text for layer in layers):
                yield str(name)


def _holds_layer(machine: Machine, obj: Obj, depth: int) -> bool:
    machine.step()
    if isinstance(obj, LibraryObject) and (recurrent.is_layer(obj) or obj.kind in (*ATTENTION, "TextEncoder")):
        return True
    if machine.is_for_written_layers and _writes_layer(machine, obj):
        return True
    return depth > 0 and any(_holds_layer(machine, each, depth - 1) for each in _held(obj))


def _writes_layer(machine: Machine, obj: Obj) -> bool:
    classes = (each for each in obj.ancestry if isinstance(each, Class)) if isinstance(obj, Instance) else ()
    methods = (
        (each, method) for each in classes for method in each.attributes.values() if isinstance(method, Function)
    )
    return any(each.node.name in machine.project.written_layers.get(method.unit.path, ()) for each, method in methods)


def _held(obj: Obj) -> Iterable[Obj]:
    if isinstance(obj, Instance | LibraryObject):
        return [*obj.attributes.values(), *obj.traits.values()]
    if isinstance(obj, Mapping):
        return [value for _, value in obj.pairs]
    return obj.items if isinstance(obj, Items) else ()


def _parameters(function: Function) -> set[str]:
    return {parameter.arg for parameter in (*function.node.args.args, *function.node.args.kwonlyargs)}


def _text(unit: Unit, node: Definition) -> str:
    return "\n".join(unit.lines[node.lineno - 1 : node.end_lineno])
