"""Every change to a table or a list, so that a branch can be undone and two turns of a loop compared."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from rnnguard.algebra.axes import serials
from rnnguard.lint.core.objects import MISSING, Contents, Items, Missing, Obj

K = TypeVar("K", bound=Hashable)

ENTRIES_PER_STEP = 16


class Moment(NamedTuple):
    entries: int
    lists: int
    serial: int


class EntryChange(NamedTuple):
    table: dict[Any, Obj]
    key: Hashable
    before: Obj | Missing
    after: Obj | Missing


class ListChange(NamedTuple):
    before: Contents
    after: Contents


EntryChanges = dict[tuple[int, Hashable], EntryChange]  # by the table's identity and the key
ListChanges = dict[Items, ListChange]


class Journal:
    def __init__(self, spend: Callable[[int], None]) -> None:
        """`spend` hears how many steps each look back has cost."""
        self._spend = spend
        self._entries: list[tuple[dict[Any, Obj], Hashable, Obj | Missing]] = []
        self._lists: list[tuple[Items, Contents]] = []

    def store(self, table: dict[K, Obj], key: K, value: Obj | Missing) -> None:
        self._entries.append((table, key, table.get(key, MISSING)))
        _put(table, key, value)

    def refill(self, items: Items, contents: Contents) -> None:
        self._lists.append((items, items.contents))
        items.contents = contents

    def now(self) -> Moment:
        return Moment(len(self._entries), len(self._lists), next(serials))

    def entries_since(self, start: Moment) -> EntryChanges:
        self._spend((len(self._entries) - start.entries) // ENTRIES_PER_STEP)
        earliest = {(id(entry[0]), entry[1]): entry for entry in reversed(self._entries[start.entries :])}
        return {at: EntryChange(table, key, old, table.get(key, MISSING)) for at, (table, key, old) in earliest.items()}

    def lists_since(self, start: Moment) -> ListChanges:
        """A list that was made since has no earlier state to return to, or to be compared with."""
        self._spend((len(self._lists) - start.lists) // ENTRIES_PER_STEP)
        changes = reversed(self._lists[start.lists :])
        return {items: ListChange(old, items.contents) for items, old in changes if items.serial < start.serial}

    def undo(self, start: Moment) -> tuple[EntryChanges, ListChanges]:
        entries, lists = self.entries_since(start), self.lists_since(start)
        for table, key, before, _ in entries.values():
            _put(table, key, before)
        for items, change in lists.items():
            items.contents = change.before
        self.keep(start)
        return entries, lists

    def undo_all(self) -> None:
        self.undo(Moment(0, 0, next(serials)))

    def keep(self, start: Moment) -> None:
        """What was changed since can no longer be undone."""
        del self._entries[start.entries :], self._lists[start.lists :]


def _put(table: dict[K, Obj], key: K, value: Obj | Missing) -> None:
    if value is MISSING:
        table.pop(key, None)
    else:
        table[key] = value
