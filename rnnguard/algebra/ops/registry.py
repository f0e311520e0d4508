"""The table of operations: each takes torch's own arguments, with a `Value` for every tensor, and returns values."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

from rnnguard.algebra.axes import Dim
from rnnguard.algebra.events import Event
from rnnguard.algebra.evidence.names import Hint
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Unfollowable, Value

Operation = TypeVar("Operation", bound=Callable[..., Any])

OPERATIONS: dict[str, Callable[..., Any]] = {}
TAKES_SIZES: set[str] = set()  # these want `Context.hints`

# torch accepts NumPy's spellings too, and has several names for a product's second factor.
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}
_SPELLINGS |= {"mat2": "other", "vec": "other"}


@dataclass
class Context:
    """What a front end knows about one call, besides its arguments."""

    name: str
    site: Site
    judge: Callable[[Event], bool]  # shows an event to the rules; true if it is faulty
    hints: list[Hint] = field(default_factory=list)

    def check(self, event: Event, result: Value) -> Value:
        return result.marked(Reported(self.site)) if self.judge(event) else result


def operation(names: str, *, takes_sizes: bool = False) -> Callable[[Operation], Operation]:
    def register(function: Operation) -> Operation:
        for name in names.split():
            if name in OPERATIONS:
                raise ValueError(f"`{name}` is registered twice")
            OPERATIONS[name] = function
            if takes_sizes:
                TAKES_SIZES.add(name)
        return function

    return register


def canonical(name: str) -> str:
    """The table's name for a method: `__radd__`, `__iadd__` and `add_` are all `add`."""
    if name in OPERATIONS:
        return name
    bare = name.strip("_")
    if name.startswith("__") and bare != "rmatmul" and bare[:1] in ("r", "i") and bare[1:] in OPERATIONS:
        return bare[1:]
    return bare.removeprefix("special_")


def apply(context: Context, args: tuple[Any, ...] | list[Any], kwargs: dict[str, Any]) -> Any:
    """A value, a sequence of values, or `None` where the operation or this use of it is not understood."""
    function = OPERATIONS.get(context.name)
    if function is None:
        return None
    options = {_SPELLINGS.get(key, key): value for key, value in kwargs.items() if key != "out"}
    if not _takes(function, tuple(map(type, args)), tuple(options), tuple(map(type, options.values()))):
        return None
    try:
        return function(context, *args, **options)
    except Unfollowable:
        return None


@lru_cache(maxsize=4096)
def _takes(
    function: Callable[..., Any], args: tuple[type, ...], keys: tuple[str, ...], options: tuple[type, ...]
) -> bool:
    """Whether arguments of these types fit the signature and its annotations, which are classes, unions or `Any`.

    torch has more overloads than we follow, and the linter meets unknown values and calls that could never run.
    """
    signature = inspect.signature(function, eval_str=True)
    try:
        bound = signature.bind(Context, *args, **dict(zip(keys, options, strict=True)))
    except TypeError:
        return False
    wanted = ((signature.parameters[name].annotation, given) for name, given in bound.arguments.items())
    return all(kind is Any or issubclass(given, kind) for kind, given in wanted)


def position(dim: object, rank: int) -> int:
    """A `dim` argument, counted from the front."""
    if not isinstance(dim, int) or not -rank <= dim < rank:
        raise Unfollowable
    return dim % rank


def dim_at(value: Value, dim: int) -> Dim:
    return value.dims[position(dim, value.rank)]


def only_tensors(items: Sequence[object]) -> list[Value]:
    tensors = [item for item in items if isinstance(item, Value)]
    if not tensors or len(tensors) < len(items):
        raise Unfollowable
    return tensors


def unpacked(args: tuple[Any, ...], *keywords: Any) -> list[Any]:
    """Sizes or dims given one by one, as one sequence, or by keyword."""
    args = args or tuple(keyword for keyword in keywords if keyword is not None)
    return list(args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args)
