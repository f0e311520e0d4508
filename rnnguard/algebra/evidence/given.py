"""Evidence that is given with a tensor: declarations, names and loaders."""

import re

from rnnguard.algebra.axes import Axis, assert_role, peers_of
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.evidence.names import role_of_name, roles_of_names
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value
from rnnguard.report.errors import UsageError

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


def _name(value: Value, named: dict[int, tuple[Role | None, str]], kind: Kind, site: Site) -> None:
    peers = peers_of(value.dims)
    names_batch = any(role is Role.BATCH for role, _ in named.values())
    for position, (role, name) in named.items():
        if role and -value.rank <= position < value.rank and len(dim := value.dims[position]) == 1:
            # Rows that are called a length or `T` may as well be counted windows, or another layer's batch.
            is_lone = kind is not Kind.DECLARATION and role is Role.TIME and dim is value.dims[0] and not names_batch
            assert_role(dim[0], Claim(role, Kind.LONE_LENGTH if is_lone else kind, site, peers, name))


def declare(value: Value, roles: tuple[Role | None, ...], text: str, site: Site) -> None:
    _name(value, {position: (role, text) for position, role in enumerate(roles)}, Kind.DECLARATION, site)


def name_axes(value: Value, names: dict[int, str], site: Site, kind: Kind = Kind.NAMED_WHEN_READ) -> None:
    """Take the names of a tensor's sizes, by position, as evidence."""
    roles = roles_of_names(list(names.values()))
    _name(value, {at: (role, name) for (at, name), role in zip(names.items(), roles, strict=True)}, kind, site)


def loader_claim(site: Site, shuffled: bool, peers: frozenset[int]) -> Claim:
    return Claim(Role.BATCH, Kind.SHUFFLED if shuffled else Kind.LOADER, site, peers)


def collated(values: list[Value], site: Site, shuffled: bool) -> None:
    """Give the new tensors of one default-collated batch their shared axis 0."""
    values = [value for value in values if value.layout]
    if not values:
        return
    track = values[0].dims[0][0].track
    for value in values:
        value.layout = ((Axis(track, value.shape[0]),), *value.dims[1:])
    peers = peers_of(dim for value in values for dim in value.dims)
    assert_role(values[0].dims[0][0], loader_claim(site, shuffled, peers))
