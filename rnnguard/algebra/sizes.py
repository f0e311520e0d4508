"""Sizes that are a number, a formula over positive symbols, or unknown (`None`)."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Symbol(NamedTuple):
    name: str
    serial: int = 0  # tells apart symbols of one name
    is_random: bool = False


Terms = dict[tuple[Symbol, ...], int]  # sorted symbols of a product -> its coefficient

MAX_TERMS = 16  # a longer formula is unknown, so that arithmetic in a loop stays cheap
MAX_DEGREE = 8


@dataclass(frozen=True)
class Formula:
    """A polynomial that holds at least one symbol. Symbols stand for whole numbers of 1 or more."""

    terms: tuple[tuple[tuple[Symbol, ...], int], ...]

    def __str__(self) -> str:
        named = [([each.name for each in symbols], n) for symbols, n in self.terms[::-1]]
        products = ("*".join(([str(n)] if n != 1 or not names else []) + names) for names, n in named)
        return "+".join(products).replace("+-", "-")


Size = int | Formula | None


def symbol(name: str, serial: int = 0, is_random: bool = False) -> Formula:
    return Formula((((Symbol(name, serial, is_random),), 1),))


def is_random(size: Size) -> bool:
    return isinstance(size, Formula) and any(each.is_random for symbols, _ in size.terms for each in symbols)


def _terms(size: int | Formula) -> Terms:
    return dict(size.terms) if isinstance(size, Formula) else {(): size}


def _size(terms: Terms) -> Size:
    kept = {names: n for names, n in terms.items() if n}
    if not any(kept):
        return kept.get((), 0)
    if len(kept) > MAX_TERMS or max(map(len, kept)) > MAX_DEGREE:
        return None
    return Formula(tuple(sorted(kept.items())))


def add(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    terms = Counter(_terms(a))
    terms.update(_terms(b))
    return _size(terms)


def multiply(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    terms: Counter[tuple[Symbol, ...]] = Counter()
    for left, m in _terms(a).items():
        for right, n in _terms(b).items():
            terms[tuple(sorted(left + right))] += m * n
    return _size(terms)


def subtract(a: Size, b: Size) -> Size:
    return add(a, multiply(-1, b))


def divide(a: Size, b: Size) -> Size:
    """`a / b` where that is certainly a whole number."""
    if a is None or b is None or b == 0:
        return None
    if a == b:
        return 1
    (divisor, n), *more = _terms(b).items()
    if more:
        return None
    terms: Terms = {}
    for names, m in _terms(a).items():
        if m % n or Counter(divisor) - Counter(names):
            return None
        terms[tuple(sorted((Counter(names) - Counter(divisor)).elements()))] = m // n
    return _size(terms)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = multiply(result, size)
    return result


def total(sizes: Iterable[Size]) -> Size:
    result: Size = 0
    for size in sizes:
        result = add(result, size)
    return result


def equal(a: Size, b: Size) -> bool:
    """Certainly the same."""
    return a is not None and a == b


def differ(a: Size, b: Size) -> bool:
    """Certainly not the same, whatever the symbols stand for."""
    gap = subtract(a, b)
    if isinstance(gap, Formula):
        return len({n > 0 for _, n in gap.terms}) == 1
    return bool(gap)


def all_equal(a: tuple[Size, ...], b: tuple[Size, ...]) -> bool:
    return a == b and None not in a


def any_differ(a: tuple[Size, ...], b: tuple[Size, ...]) -> bool:
    return len(a) != len(b) or any(map(differ, a, b))


def is_many(size: Size) -> bool:
    """More than one entry, as far as we know: only such an axis can mix anything."""
    return size != 1 and size != 0


def show(size: Size) -> str:
    return "?" if size is None else str(size)


def show_shape(shape: Iterable[Size]) -> str:
    sizes = [show(size) for size in shape]
    return f"({', '.join(sizes)}{',' if len(sizes) == 1 else ''})"
