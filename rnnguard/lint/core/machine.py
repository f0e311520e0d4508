"""The state of one run of the abstract interpreter."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from rnnguard import rules
from rnnguard.algebra.axes import Axis
from rnnguard.algebra.events import Event, LayerCall, LossCall
from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.algebra.evidence.names import Hint
from rnnguard.algebra.history import History
from rnnguard.algebra.mark_base import Change, Marks, after, merged
from rnnguard.algebra.marks import AssumedRank, BatchHit
from rnnguard.algebra.ops import Context
from rnnguard.algebra.sizes import Size
from rnnguard.algebra.specs.uses import LayerUse
from rnnguard.algebra.values import Value
from rnnguard.lint.core.choices import Choices, Variant
from rnnguard.lint.core.conditions import Conditions, Remark
from rnnguard.lint.core.journal import Journal
from rnnguard.lint.core.objects import (
    MISSING,
    Function,
    Instance,
    Items,
    LibraryObject,
    Lineage,
    Missing,
    Modelled,
    Module,
    Obj,
    Scope,
    Table,
    Unknown,
    defining_class,
)
from rnnguard.lint.core.ranks import InferredRanks
from rnnguard.lint.core.symbols import new_dim, with_rows
from rnnguard.lint.project.modules import Project
from rnnguard.lint.project.sites import Node, NodeSite
from rnnguard.lint.project.sources import Unit
from rnnguard.rules.symptoms import SymptomFilter

MAX_REPEATED_STEPS = 2500  # a model or a loop that has taken more is not read again and again

Receiver = TypeVar("Receiver")
Result = TypeVar("Result")


class Exit(Enum):
    """How a block was left early."""

    RETURN = auto()
    RAISE = auto()
    BREAK = auto()
    CONTINUE = auto()


class Shortcut(Enum):
    """Work that was left out to save time, as the summary words it."""

    REPEATED_CALL = "this call was not read every time, because it is long and was read twice before"
    REPEATED_LOOP = "this loop was not read again in later turns of the long loop around it"
    SECOND_TURN = "the second turn of this long loop was not read"
    LONG_HELPER = "this call was given up, because it ran long without coming to a layer"
    DEEP_CALL = "this call was not read, because it is nested too deeply"


class OutOfSteps(Exception):
    """The run has used up its budget."""


class NoLayerReached(Exception):
    """A call has run long without coming to a recurrent layer, and is given up."""


class LayerSeen(NamedTuple):
    use: LayerUse
    site: NodeSite
    built: tuple[NodeSite, ...]
    is_certain: bool  # under no undecided condition


class Counters(NamedTuple):
    steps_left: int
    layer_events: int
    is_conditional: bool


class Frame:
    def __init__(self, unit: Unit, scope: Scope, path: Hashable, function: Function | None = None) -> None:
        self.unit, self.scope, self.function = unit, scope, function
        self.path = path  # the calls that led here
        self.at_entry = Counters(0, 0, False)  # those of the machine
        self.receiver: Obj = None
        self.returns: list[Obj] = []
        self.yields: Items | None = None
        self.assignment: ast.Assign | ast.AnnAssign | None = None  # the latest to begin
        self.may_be_undone = function is None  # a call's own variables need no journal before its first branch or loop
        self.in_last_turn = False
        self.in_costly_loop = False  # a later turn of a long one, here or in a caller
        self.is_skimming = False  # a loop that was read before: its data is unknown, and its calls are passed over
        self.possible_exits = 0  # `break`s and `return`s that may or may not have been taken

    def has_returned_since(self, returns: int) -> bool:
        return any(value is not None for value in self.returns[returns:])


@dataclass(slots=True)
class Call:
    node: Node
    args: tuple[Obj, ...] = ()
    kwargs: Table = field(default_factory=dict)
    more_args: bool = False  # an unknown `*args` follows
    more_kwargs: bool = False
    starred: Items | None = None  # what is known of the `*args`, if nothing follows them

    def get(self, position: int | None, name: str = "", default: Obj | Missing = MISSING) -> Obj:
        """An argument; unknown if it is missing, or could be hidden in a starred one."""
        if position is not None and position < len(self.args):
            return self.args[position]
        if name in self.kwargs:
            return self.kwargs[name]
        hidden = self.more_kwargs or (self.more_args and position is not None)
        return Unknown(name) if hidden or default is MISSING else default

    @property
    def tensors(self) -> list[Value]:
        return [each for each in self.args if isinstance(each, Value)]

    def on(self, *first: Obj) -> Call:
        return self.given(first + self.args)

    def given(self, args: tuple[Obj, ...], kwargs: Table | None = None) -> Call:
        """The same call with other arguments."""
        kwargs = self.kwargs if kwargs is None else kwargs
        return Call(self.node, args, kwargs, self.more_args, self.more_kwargs, self.starred)


class Method(Modelled):
    def __init__(self, run: Callable[[Machine, Call], Obj]) -> None:
        self.run = run


def bound(handler: Callable[[Machine, Receiver, Call, str], Obj], receiver: Receiver, name: str) -> Method:
    return Method(lambda machine, call: handler(machine, receiver, call, name))


class Machine(ABC):
    frame: Frame  # the last of `frames`

    def __init__(
        self, project: Project, modules: dict[str, Module], ranks: InferredRanks, steps: int, made: Variant
    ) -> None:
        self.project, self.modules, self.ranks, self.steps_left = project, modules, ranks, steps
        self.choices = Choices(made)
        self.may_be_repeated = False  # if it learns a rank
        self.loaded: list[Module] = []
        self.frames: list[Frame] = []
        self.journal = Journal(self.spend)
        self.conditions = Conditions()
        self.symptom_filter = SymptomFilter(lambda verdict: project.reported(verdict.finding()))
        self.layers_built: set[NodeSite] = set()
        self.layer_uses: list[LayerSeen] = []
        self.judged: list[tuple[Event, bool]] = []  # and whether it was faultless, under no condition
        self.handlers = 0  # enclosing `try` blocks that would catch an error
        self.grad = True
        self.training: Obj = True
        self.default_dtypes = True  # no model was converted, and no default changed
        self.layer_events = 0  # recurrent layers built or called
        self.costs: defaultdict[Hashable, list[int]] = defaultdict(list)  # the steps of calls that ran a layer
        self.layer_calls = 0  # with one for each such call that was not read again
        self.carried_states = 0  # layer calls that may have been given an earlier call's state
        self.loops_read: set[Hashable] = set()  # those that called a model, and carried no state
        self.shortcuts: dict[NodeSite, Shortcut] = {}
        self.is_for_written_layers = False  # the run starts from the classes that write attention or a cell out
        self.needs_ranks = False  # though none of torch's layers was called
        self.model_calls = 0
        self.operations = 0
        self.losses = 0
        self.model_depth = 0
        self.outputs: list[tuple[Obj, NodeSite]] = []  # of the outermost model calls
        self.last_followed: Value | None = None  # the latest tensor that has come through a layer
        self.instances: list[Instance] = []
        self.entered: set[ast.AST] = set()  # functions
        self.reached: set[ast.AST] = set()  # functions and models that the program itself uses, under no condition
        self.followed: set[Instance] = set()  # models through which a known tensor reached a recurrent layer
        self.visited: set[ast.AST] = set()  # tensor operations, under no condition
        self.histories: defaultdict[LibraryObject, History] = defaultdict(History)
        self.packings: defaultdict[NodeSite, History] = defaultdict(History)
        self.called: dict[ast.AST, Obj] = {}  # what each call last named
        self.callees: set[ast.AST] = set()

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Obj: ...

    @abstractmethod
    def execute(self, block: list[ast.stmt]) -> Exit | None: ...

    @abstractmethod
    def call(self, function: Obj, call: Call) -> Obj: ...

    @abstractmethod
    def attribute(self, owner: Obj, name: str, node: Node) -> Obj: ...

    @abstractmethod
    def set_attribute(self, owner: Obj, name: Obj, value: Obj, node: Node) -> None: ...

    @abstractmethod
    def binary(self, op: ast.operator, left: Obj, right: Obj, node: Node) -> Obj: ...

    @abstractmethod
    def length(self, obj: Obj, node: Node) -> Size: ...

    @abstractmethod
    def item(self, container: Obj, index: Obj, node: Node) -> Obj: ...

    @abstractmethod
    def iterate(self, iterable: Obj, node: Node) -> Items: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Obj) -> None: ...

    @property
    def activity(self) -> int:
        """Grows whenever tensors or recurrent layers are at work."""
        return self.operations + self.layer_events

    @property
    def is_conditional(self) -> bool:
        """This code may never run like this, so it gives no evidence."""
        return self.conditions.depth > 0

    @property
    def is_in_written_layer(self) -> bool:
        """In a class that writes attention or a cell out, or that uses such a class or function."""
        owner = self.frame.function.owner if self.frame.function else None
        return owner is not None and owner.node.name in self.project.written_layers.get(self.frame.unit.path, ())

    @property
    def will_be_repeated(self) -> bool:
        """Another run will take the place of this one, which now serves only to learn more ranks."""
        return self.may_be_repeated and self.ranks.has_news and bool(self.histories)

    def spend(self, cost: int) -> None:
        """The next `step` checks the budget."""
        self.steps_left -= cost

    def step(self, cost: int = 1) -> None:
        self.steps_left -= cost
        if self.steps_left < 0:
            raise OutOfSteps

    def leave_out(self, node: Node, shortcut: Shortcut) -> None:
        """Code that may never run could not have given a finding, and a loop that is skimmed has been noted whole."""
        if not (self.is_conditional or self.frame.is_skimming):
            self.shortcuts.setdefault(self.site(node), shortcut)

    def enter(self, frame: Frame) -> None:
        self.frames.append(frame)
        self.frame = frame

    def inside(self, frame: Frame, run: Callable[[], Result]) -> Result:
        depth, grad, handlers = self.conditions.depth, self.grad, self.handlers
        self.enter(frame)
        try:
            return run()
        finally:
            self.frames.pop()
            self.frame = self.frames[-1] if self.frames else frame
            self.conditions.leave(depth)
            self.grad, self.handlers = grad, handlers

    def method_of(self, obj: Obj, name: str, node: Node) -> Obj:
        """A method that the user's own class defines, or that the linter models; or `None`."""
        if isinstance(obj, Instance) and not obj.cls and isinstance(method := obj.attributes.get(name), Method):
            return method
        is_defined = isinstance(obj, Instance) and defining_class(obj.ancestry, name)
        return self.attribute(obj, name, node) if is_defined else None

    def site(self, node: Node) -> NodeSite:
        return NodeSite(self.frame.unit, node)

    def context(self, name: str, node: Node, hints: list[Hint] | None = None) -> Context:
        if not self.is_conditional:
            self.visited.add(node)
        self.operations += 1
        return Context(name, self.site(node), self.judge, hints or [])

    def judge(self, event: Event, accept: Callable[[rules.Verdict], bool] = bool) -> bool:
        if self.will_be_repeated:
            return False
        judgement = self.symptom_filter.judge(event)
        self.judged.append((event, not (judgement.is_faulty or judgement.remarks or self.is_conditional)))
        for verdict, finding in judgement.remarks:
            if not accept(verdict):
                return False
            certainty = verdict.rule.certainty(event)
            if certainty is rules.Certainty.WARNING and finding.severity == "error":
                finding = replace(finding, severity="warning")
            if certainty is rules.Certainty.ADVICE:
                finding = replace(finding, severity="advice", fix=None)
            if certainty is not rules.Certainty.NONE:
                site = verdict.diagnosis.site
                passes = (each.site for each in event.passes())
                layer_calls = frozenset([site] if isinstance(event, LayerCall) else passes)
                self.conditions.note(Remark(finding, site.node, layer_calls, _is_only_supposed(event)))
        return judgement.is_faulty

    def unknown(self, node: Node, *sources: Obj, name: str = "", rows: Axis | None = None) -> Value | Unknown:
        """The result of something that is not followed."""
        marked = [each.marks for each in sources if isinstance(each, (Value, Unknown)) and each.marks]
        marks = after(merged(marked), Change.UNKNOWN) if marked else None
        return self.unknown_at((self.frame.path, node), node, name, marks, rows)

    def unknown_at(
        self, key: Hashable, node: Node, name: str = "", marks: Marks | None = None, rows: Axis | None = None
    ) -> Value | Unknown:
        """An unknown value; or a tensor with new axes, if an earlier run showed its rank."""
        rank, certain = self.ranks.settled.get(key, (None, False))
        if rank is None:
            result = Unknown(name, Lineage(key))
            result.marks, result.rows = marks or {}, rows
            return result
        value = with_rows(rows, [new_dim() for _ in range(rank)], marks)
        return value if certain else value.marked(AssumedRank(self.site(node)))

    def child(self, parent: Unknown, selector: Hashable, node: Node, keeps_rows: bool = False) -> Obj:
        """An attribute or an entry of an unknown value."""
        if selector not in parent.children:
            name = selector if isinstance(selector, str) and selector.isidentifier() else ""
            key = (parent.lineage or (self.frame.path, node), selector)
            parent.children[selector] = self.unknown_at(key, node, name, None, parent.rows if keeps_rows else None)
        return parent.children[selector]

    def need_rank(self, tensor: Obj, rank: int, certain: bool) -> None:
        if isinstance(tensor, Unknown) and not (self.is_conditional or self.frame.is_skimming):
            self.ranks.need(tensor, rank, certain)


def _is_only_supposed(event: Event) -> bool:
    """A loss that is out of sight, with nothing else to show that what was indexed or pooled is the batch."""
    if not (isinstance(event, LossCall) and event.is_supposed):
        return False
    return not any(each.hit.evidence(Role.BATCH, Strength.NAMES) for each in event.input.all(BatchHit))
