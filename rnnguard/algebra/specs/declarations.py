"""Axis strings, of jaxtyping, `rnnguard.axes` and `guard(inputs=...)`: what fits, and what they show."""

import re
from collections.abc import Callable

from rnnguard.algebra.events import Declaration
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.given import declare
from rnnguard.algebra.evidence.names import role_of_name
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size, differ, show, show_shape
from rnnguard.algebra.values import Value
from rnnguard.report.errors import UsageError

Bound = dict[str, Size]  # the sizes that names have been given so far

_AXIS_WORD = re.compile(r"\.\.\.|\*?[^\W\d]\w*|\d+")


def parse_axes(text: object) -> list[str]:
    """The words of an axis string given to `axes()` or `inputs=`."""
    words = text.split() if isinstance(text, str) else []
    variadic = [word for word in words if word == "..." or word.startswith("*")]
    if not words or not all(map(_AXIS_WORD.fullmatch, words)) or len(variadic) > 1:
        raise UsageError(
            f"{text!r} is not an axis string: give names or sizes separated by spaces, with at most one `...`, "
            'as in "batch time feature"'
        )
    return words


def spread(words: list[str], rank: int) -> list[str] | None:
    """One word for each axis, with `...` and `*name` filled in; `None` if the rank does not fit."""
    at = next((i for i, word in enumerate(words) if word == "..." or word.lstrip("#_?").startswith("*")), None)
    if at is None:
        return words if len(words) == rank else None
    return words[:at] + ["_"] * (rank - len(words) + 1) + words[at + 1 :] if rank >= len(words) - 1 else None


def declared_roles(words: list[str]) -> tuple[Role | None, ...]:
    # jaxtyping allows prefixes such as `#batch`, and `name=expression`.
    names = [word.partition("=")[0].lstrip("#?") for word in words]
    return tuple(role_of_name(name.upper() if name in ("b", "t") else name) for name in names)


def due_size(word: str, bound: Bound) -> Size:
    return int(word) if word.isdecimal() and len(word) < 12 else bound.get(word)


def declaration(site: Site, subject: str, words: list[str], value: Value, bound: Bound | None) -> Declaration:
    """The rank must fit, a number is a size, and a name has one size. Without `bound`, only the rank is checked."""
    fitted = spread(words, value.rank)
    event = Declaration(site, subject, " ".join(words), value, declared_roles(fitted or []))
    fits = fitted is not None
    if fitted and bound is not None:
        event.bound = ", ".join(f"{name}={show(size)}" for name, size in bound.items())
        event.due = tuple(due_size(word, bound) for word in fitted)
        for word, size in zip(fitted, value.shape, strict=True):
            fits = fits and not differ(due_size(word, bound), size)
            if word.isidentifier() and not word.startswith("_"):
                bound.setdefault(word, size)
    event.violation = None if fits else f"has shape {show_shape(value.shape)}"
    return event


def settle(event: Declaration, value: Value, judge: Callable[[Declaration], bool], declared_at: Site) -> Value:
    """Compare the names with what is known of the value, and then take them as evidence."""
    if judge(event):
        return value.marked(Reported(event.site))
    if not event.violation:
        declare(value, event.roles, event.text, declared_at)
    return value
