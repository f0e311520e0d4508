"""Evidence that is given with a tensor: the names of its axes, and of their sizes."""

from rnnguard.algebra.axes import assert_role, peers_of
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.evidence.names import roles_of_names
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value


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
