"""Sizes that are a number, a formula over positive symbols, or unknown (`None`)."""

from collections.abc import Iterable
from typing import NamedTuple


class Symbol(NamedTuple):
    name: str
    serial: int = 0  # tells apart symbols of one name
    is_random: bool = False


Term = tuple[tuple[Symbol, ...], int]  # the sorted symbols of a product, and its coefficient

MAX_TERMS = 16  # a longer formula is unknown, so that arithmetic in a loop stays cheap
MAX_DEGREE = 8


class Formula(frozenset[Term]):
    """The terms of a polynomial that holds at least one symbol. Symbols stand for whole numbers of 1 or more."""

    __slots__ = ()

    def __str__(self) -> str:
        named = [([each.name for each in symbols], n) for symbols, n in sorted(self, reverse=True)]
        if any("?" in names for names, _ in named):
            return "?"  # arithmetic on sizes without names tells a reader nothing
        products = ("*".join(([str(n)] if n != 1 or not names else []) + names) for names, n in named)
        return "+".join(products).replace("+-", "-")


Size = int | Formula | None


def symbol(name: str, serial: int = 0, is_random: bool = False) -> Formula:
    return Formula((((Symbol(name, serial, is_random),), 1),))


def is_random(size: Size) -> bool:
    return isinstance(size, Formula) and any(each.is_random for symbols, _ in size for each in symbols)


def _terms(size: int | Formula) -> Iterable[Term]:
    return size if isinstance(size, Formula) else (((), size),)


def _sum(*terms: Term) -> Size:
    kept: dict[tuple[Symbol, ...], int] = {}
    for symbols, n in terms:
        if coefficient := kept.pop(symbols, 0) + n:
            kept[symbols] = coefficient
    if not any(kept):
        return kept.get((), 0)
    if len(kept) > MAX_TERMS or max(map(len, kept)) > MAX_DEGREE:
        return None
    return Formula(kept.items())


def add(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return _sum(*_terms(a), *_terms(b))


def multiply(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if a == 1 or b == 1:
        return b if a == 1 else a
    return _sum(*[(tuple(sorted(left + right)), m * n) for left, m in _terms(a) for right, n in _terms(b)])


def subtract(a: Size, b: Size) -> Size:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    return 0 if a == b else _sum(*_terms(a), *[(symbols, -n) for symbols, n in _terms(b)])


def divide(a: Size, b: Size) -> Size:
    """`a / b` where that is certainly a whole number."""
    if a is None or b is None or b == 0:
        return None
    if a == b:
        return 1
    (divisor, n), *more = _terms(b)
    if more:
        return None
    terms = []
    for symbols, m in _terms(a):
        if m % n or any(symbols.count(each) < divisor.count(each) for each in divisor):
            return None
        rest = list(symbols)
        for each in divisor:
            rest.remove(each)
        terms.append((tuple(rest), m // n))
    return _sum(*terms)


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
        return len({n > 0 for _, n in gap}) == 1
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
