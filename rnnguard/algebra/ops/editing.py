"""Operations that may blank out part of a tensor. They can act through an alias, so what they undo is told at once."""

from collections.abc import Collection

from rnnguard.algebra.attention import Scores
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.origins import ResultOf
from rnnguard.algebra.padding import Padded
from rnnguard.algebra.values import Value


def note_edit(value: Value, spared: Collection[Padded] = ()) -> None:
    for mark in value.marks.values():
        if (type(mark) is Padded and mark not in spared) or type(mark) is Scores:
            mark.may_be_masked = True
    if value.origin is ResultOf.FINAL_STATE:
        for source in value.all(Pass):
            source.history.is_state_edited = True
