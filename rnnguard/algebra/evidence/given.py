"""Evidence that is given with a tensor: the names of its axes, and of their sizes."""

from rnnguard.algebra.axes import Track, assert_role, holds, peers_of, sole
from rnnguard.algebra.evidence.claims import Claim, Kind, Role, resolve
from rnnguard.algebra.evidence.names import roles_of_names
from rnnguard.algebra.marks import Pass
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


def describe(value: Value, roles: tuple[Role | None, ...], site: Site) -> Pass | None:
    """Comments go stale, so one counts only beside a weak sign that agrees, or where nothing else speaks.

    Returns the layer call that it contradicts, if the value has come through one.
    """
    if len(roles) != value.rank or not all(map(sole, value.dims[:2])):
        return None
    rows, beside = (value.dims[at][0] for at in ((0, 1) if roles[0] is Role.BATCH else (1, 0)))
    claim, other = rows.track.claim, beside.track.claim
    if (claim and claim.role is not Role.BATCH) or (other and other.role is Role.BATCH):
        for axis in (rows, beside):  # of two that disagree, either may be the stale one
            _forget_comments(axis.track)
    elif claim and claim.kind.severity == "advice" and claim.kind is not Kind.COMMENT:
        assert_role(rows, Claim(Role.BATCH, Kind.CONFIRMED, site, peers_of(value.dims), claim.explain()))
    elif not rows.track.claims and not beside.track.claims:
        if not (rows.used_as or beside.used_as in (Role.BATCH, Role.TIME)):
            assert_role(rows, Claim(Role.BATCH, Kind.COMMENT, site, peers_of(value.dims)))
        elif rows.used_as is Role.TIME:
            return next((each for each in value.all(Pass)[-1:] if holds([each.time], rows)), None)
    return None


def settle_comments(taken: Pass) -> Site | None:
    """A comment has its say at the first layer. Returns where it stands, if it calls that layer's steps the batch."""
    contradiction = None
    for axis in (*taken.time, *taken.batch):
        if (claim := axis.track.claim) and claim.kind is Kind.COMMENT:
            _forget_comments(axis.track)
            if axis in taken.batch:
                assert_role(axis, Claim(Role.BATCH, Kind.DESCRIBED, taken.site))
            elif any(each.track.serial in claim.peers for each in taken.batch):
                contradiction = claim.site
    return contradiction


def _forget_comments(track: Track) -> None:
    track.claims[:] = [each for each in track.claims if each.kind is not Kind.COMMENT]
    track.claim = resolve(track.claims)


def name_axes(value: Value, names: dict[int, str], site: Site, kind: Kind = Kind.NAMED_WHEN_READ) -> None:
    """Take the names of a tensor's sizes, by position, as evidence."""
    roles = roles_of_names(list(names.values()))
    _name(value, {at: (role, name) for (at, name), role in zip(names.items(), roles, strict=True)}, kind, site)
