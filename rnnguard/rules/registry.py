"""How a rule is declared, and how the rules together judge an event."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

from rnnguard.algebra.events import Event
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
    AXES = 2
    LAYOUT = 3
    SIZES = 4
    REST = 5


@dataclass(frozen=True)
class _Check:
    rule: RuleInfo
    depth: Depth
    independent: bool
    function: Callable[[Any], Found]


RULES: dict[str, RuleInfo] = {}
CHECKS: dict[type[Event], list[_Check]] = {}


class Rule:
    """One rule. Its module's docstring is its manual, and starts with a one-line summary."""

    def __init__(self, code: str, name: str, doc: str | None, *, is_advice: bool = False) -> None:
        if code in RULES:
            raise ValueError(f"{code} is registered twice")
        text = inspect.cleandoc(doc or name)  # `python -OO` drops docstrings
        self.info = RULES[code] = RuleInfo(code, name, text.partition("\n")[0], text, is_advice)

    def on(self, event: type[Event], depth: Depth, *, independent: bool = False) -> Callable[[Check], Check]:
        """Register a check. An `independent` one finds what no mistake in an earlier call could have caused."""

        def register(function: Check) -> Check:
            checks = CHECKS.setdefault(event, [])
            checks.append(_Check(self.info, depth, independent, function))
            checks.sort(key=lambda check: (check.depth, check.rule.code))
            return function

        return register


@dataclass(frozen=True)
class Verdict:
    rule: RuleInfo
    diagnosis: Diagnosis
    is_independent: bool = False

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
        )


def verdicts(event: Event, is_symptom: Callable[[str, bool], bool] = lambda code, _: False) -> Iterator[Verdict]:
    """What is wrong with an event, root cause first.

    `is_symptom` is asked before each verdict, with the rule's code and whether the check is independent.
    """
    for check in CHECKS.get(type(event), ()):
        if is_symptom(check.rule.code, check.independent):
            continue
        with suppress(Unfollowable):
            found = check.function(event)
            for diagnosis in [found] if isinstance(found, Diagnosis) else found or ():
                yield Verdict(check.rule, diagnosis, check.independent)
                if is_symptom(check.rule.code, check.independent):
                    break


def finding_for(event: Event) -> Finding:
    """For what an experiment has shown. That is one fact, so the checks after the first would say it less exactly."""
    return next(verdicts(event)).finding()
