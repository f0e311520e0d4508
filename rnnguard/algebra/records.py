"""The kind of class that marks and events are."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass with only an `__init__`. Any further method would be compiled for each class at every start."""
    return dataclass(eq=False, repr=False)(cls)
