"""The conditions that the source does not settle, under which the code at hand would run.

Such code may never run like this. So what is found in it counts only if every other way through the branch makes the
same mistake.
"""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rnnguard.algebra.site import Site
from rnnguard.report.finding import Finding


class Remark(NamedTuple):
    finding: Finding
    node: ast.AST | None
    layer_calls: frozenset[Site]  # that it is about, or that the data came through
    is_only_supposed: bool


class Arm(NamedTuple):
    """One way through a branch."""

    remarks: list[Remark]
    other_way: list[Remark]  # those of an arm that has returned, to be compared when this one ends


class Conditions:
    def __init__(self) -> None:
        self.certain: list[Remark] = []
        self._arms: list[Arm] = []  # innermost last

    @property
    def depth(self) -> int:
        return len(self._arms)

    def note(self, *remarks: Remark) -> None:
        (self._arms[-1].remarks if self._arms else self.certain).extend(remarks)

    def note_shared(self, *arms: list[Remark]) -> None:
        """Pass on what was found in these ways through a branch, for each rule that all of them break."""
        if not (arms and all(arms)):
            return
        remarks = [each for arm in arms for each in arm]
        codes = [{each.finding.code for each in arm} for arm in arms]
        self.note(*(each for each in remarks if all(each.finding.code in broken for broken in codes)))

    def enter(self, arm: Arm) -> None:
        """What follows is this arm, until the function, the turn or the arm around it ends."""
        self._arms.append(arm)

    def leave(self, depth: int) -> None:
        while len(self._arms) > depth:
            self.note_shared(*self._arms.pop())

    @contextmanager
    def supposed(self) -> Iterator[list[Remark]]:
        """For code that may not run. Gives what is found in it."""
        depth, arm = self.depth, Arm([], [])
        self.enter(arm)
        try:
            yield arm.remarks
        finally:
            self.leave(depth)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """For code that runs in any case."""
        arms, self._arms = self._arms, []
        try:
            yield
        finally:
            self._arms = arms
