"""How a rule is declared, and how the rules together judge an event."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from enum import Enum, Flag, IntEnum, auto
from typing import Any, TypeVar

from rnnguard.algebra.events import Event
from rnnguard.algebra.experiments import Drawing, Measured
from rnnguard.algebra.marks import AssumedRank
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Unfollowable
from rnnguard.report.catalogue import RuleInfo
from rnnguard.report.finding import Edit, Finding, Related, Severity


@dataclass(frozen=True)
class Diagnosis:
    site: Site
    message: str
    label: str = ""
    notes: tuple[str, ...] = ()
    help: str = ""
    severity: Severity = "error"
    argument: int | None = None  # the positional argument to underline
    layer: Layer | None = None  # the one at fault, where several took part
    related: tuple[tuple[Site | None, str], ...] = ()
    fix: tuple[Edit, ...] | None = None


Found = Diagnosis | Iterable[Diagnosis] | None  # several, where one may be waived and the next is another mistake


Check = TypeVar("Check", bound=Callable[[Any], Found])


class Depth(IntEnum):
    """How near the root a check looks. One cause gives one finding: the first that is switched on."""

    FORM = 0  # the call makes no sense as it stands
    ORIGIN = 1  # an earlier line that explains what the others would see
    AXES = 2  # a tensor's own axes are in the wrong order
    LAYOUT = 3  # they are not in the order that the call takes them in
    SIZES = 4  # a size does not fit
    REST = 5  # all else


class Mistake(Flag):
    """What a rule finds wrong. A rule has one of the first six."""

    LAYER_LAYOUT = auto()  # a layer's `batch_first` does not suit its input
    PACKING = auto()  # nor does that of a call that packs or unpacks, or its lengths do not
    AXIS_ORDER = auto()  # in some other way, one axis is taken for another
    SHAPE = auto()  # an axis is missing or has the wrong size, or entries are paired wrongly
    SETTINGS = auto()  # a tensor does not fit how the layer was built, whatever the layout
    FLOW = auto()  # every shape is as it was meant, but numbers or gradients go where they should not

    BATCH_FIRST = LAYER_LAYOUT | PACKING
    LAYOUT = BATCH_FIRST | AXIS_ORDER
    AXES = LAYOUT | SHAPE  # after these, the axes are not what the code takes them for


class Certainty(Enum):
    """How far lint may trust a check, which takes what lint has supposed for a fact."""

    FULL = auto()
    WARNING = auto()  # an error is only a warning
    ADVICE = auto()
    NONE = auto()  # nothing is reported


def unless_rank_is_assumed(event: Event) -> Certainty:
    """For a rule that counts axes."""
    return Certainty.NONE if any(value.has(AssumedRank) for value in event.values()) else Certainty.FULL


class RunMisses(Enum):
    """When a run can miss a mistake that the source shows. `rnnguard run` then adds lint's finding."""

    NEVER = auto()
    AT_UNKNOWN_LAYOUT = auto()  # at a layer call whose layout the run could not tell
    WITH_ANY_UNKNOWN_LAYOUT = auto()  # anywhere, once there is such a call
    ALWAYS = auto()


@dataclass(frozen=True)
class _Check:
    rule: "Rule"
    depth: Depth
    independent: bool
    function: Callable[[Any], Found]


RULES: dict[str, "Rule"] = {}  # by code
CHECKS: dict[type[Event], list[_Check]] = {}


@dataclass(eq=False)
class Rule:
    """One rule. Its module's docstring is its manual, and starts with a one-line summary."""

    code: str
    name: str
    doc: str | None
    mistake: Mistake
    _: KW_ONLY
    is_advice: bool = False
    # What can show as this rule's finding, and so hides it: kinds of mistake, and the names of rules.
    symptom_of: tuple[Mistake | str, ...] = (Mistake.AXES,)
    same_as: str | None = None  # a rule whose finding at the same call is this mistake, seen with other data
    repair_order: int = 100  # `--fix` takes the lowest first

    # For lint, which has to suppose what a run would see.
    certainty: Callable[[Event], Certainty] = lambda event: Certainty.FULL
    needs_targets: bool = True  # if not, it also judges a prediction whose loss is out of sight
    run_misses: RunMisses = RunMisses.NEVER
    needs_a_run: bool = False  # only an experiment shows the mistake, so lint never does
    needs_lint: bool = False  # a run sees only one way through the source, which is too little
    # Whether lint knows so much of an event that a run could not find this mistake where lint does not.
    is_decided_by: Callable[[Event], bool] = lambda event: False

    def __post_init__(self) -> None:
        if self.code in RULES:
            raise ValueError(f"{self.code} is registered twice")
        RULES[self.code] = self
        text = inspect.cleandoc(self.doc or self.name)  # `python -OO` drops docstrings
        self.info = RuleInfo(self.code, self.name, text.partition("\n")[0], text, self.is_advice)

    def may_follow_from(self, other: "Rule") -> bool:
        return any(other.name == each if isinstance(each, str) else other.mistake in each for each in self.symptom_of)

    def on(self, event: type[Event], depth: Depth, *, independent: bool = False) -> Callable[[Check], Check]:
        """Register a check. An `independent` one finds what no mistake in an earlier call could have caused."""

        def register(function: Check) -> Check:
            checks = CHECKS.setdefault(event, [])
            checks.append(_Check(self, depth, independent, function))
            checks.sort(key=lambda check: (check.depth, check.rule.code))
            return function

        return register


def rule_of(finding: Finding) -> Rule:
    return RULES[finding.code]


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    diagnosis: Diagnosis
    is_independent: bool = False
    draw: Drawing | None = None

    @property
    def is_advice(self) -> bool:
        return self.rule.is_advice or self.diagnosis.severity == "advice"

    def finding(self) -> Finding:
        found = self.diagnosis
        return Finding(
            self.rule.code,
            self.rule.name,
            "advice" if self.is_advice else found.severity,
            found.message,
            found.site.locate(found.argument),
            found.label,
            tuple(note for note in found.notes if note),
            found.help,
            related=tuple(Related(site.locate(), message) for site, message in found.related if site),
            fix=None if self.is_advice else found.fix,
            picture=self.draw() if self.draw and not self.is_advice else None,
        )


def verdicts(event: Event, is_symptom: Callable[[str, bool], bool] = lambda code, _: False) -> Iterator[Verdict]:
    """What is wrong with an event, root cause first.

    `is_symptom` is asked before each verdict, with the rule's code and whether the check is independent.
    """
    draw = event.draw if isinstance(event, Measured) else None
    for check in CHECKS.get(type(event), ()):
        if is_symptom(check.rule.code, check.independent):
            continue
        with suppress(Unfollowable):
            found = check.function(event)
            for diagnosis in [found] if isinstance(found, Diagnosis) else found or ():
                yield Verdict(check.rule, diagnosis, check.independent, draw)
                if is_symptom(check.rule.code, check.independent):
                    break


def finding_for(event: Event) -> Finding:
    """For what an experiment has shown. That is one fact, so the checks after the first would say it less exactly."""
    return next(verdicts(event)).finding()
