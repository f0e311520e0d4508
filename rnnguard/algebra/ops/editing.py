"""Operations that may blank out part of a tensor. They can act through an alias, so what they undo is told at once."""

from rnnguard.algebra.marks import Pass
from rnnguard.algebra.values import Value


def note_edit(value: Value) -> None:
    if value.origin == "state":
        for source in value.all(Pass):
            source.history.is_state_edited = True
