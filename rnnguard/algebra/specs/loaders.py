"""`DataLoader` and its samplers: the order of the samples, and the axis of a batch along which they lie."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rnnguard.algebra.axes import Axis, Track, assert_role, peers_of, serials, sole
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.orders import Draw, Order
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size
from rnnguard.algebra.values import Value

# Each class of `torch.utils.data`, with its parameters in order, and their defaults; `...` where there is none.
SAMPLERS: dict[str, dict[str, Any]] = {
    "SequentialSampler": {},
    "RandomSampler": {},
    "SubsetRandomSampler": {},
    "WeightedRandomSampler": {},
    "DistributedSampler": {"dataset": ..., "num_replicas": None, "rank": None, "shuffle": True},
    "BatchSampler": {"sampler": ..., "batch_size": ..., "drop_last": ...},
}

# A front end's reading of a sampler: its class, or "" for any other, and its settings.
Describe = Callable[[Any], tuple[str, Mapping[Any, Any]]]
Candidates = dict[int, set[int]]  # for each tensor of a batch, the axes that have always had one entry for each sample


def shuffles(sampler: Any, describe: Describe) -> bool:
    kind, settings = describe(sampler)
    if kind == "BatchSampler":
        kind, settings = describe(settings.get("sampler"))
    return settings.get("shuffle") is True if kind == "DistributedSampler" else kind.endswith("RandomSampler")


class Reading(NamedTuple):
    """A place where batches are taken from a loader."""

    site: Site
    is_shuffled: bool
    may_sort: bool = False  # while it collates

    def draw(self) -> Order | None:
        return Order(Draw(next(serials)), may_be_sorted=self.may_sort) if self.is_shuffled else None

    def claim(self, peers: frozenset[int], if_shuffled: Kind = Kind.SHUFFLED) -> Claim:
        return Claim(Role.BATCH, if_shuffled if self.is_shuffled else Kind.LOADER, self.site, peers)


def collated(values: list[Value], reading: Reading) -> None:
    """Give the new tensors of one default-collated batch their shared axis 0."""
    values = [value for value in values if value.layout]
    if not values:
        return
    track, order = values[0].dims[0][0].track, reading.draw()
    if reading.is_shuffled:
        track = Track()  # these rows are unrelated, but those of the data set may well be a series
    for value in values:
        value.layout = ((Axis(track, value.shape[0], order=order),), *value.dims[1:])
    assert_role(values[0].dims[0][0], reading.claim(peers_of(dim for value in values for dim in value.dims)))


def gathered(values: list[Value], samples: Size, candidates: Candidates, reading: Reading) -> None:
    """A custom `collate_fn` may put the samples anywhere, and cannot always be followed. Sizes may tell."""
    other_counts = {value.shape[0] for value in values if value.rank == 1} - {samples}
    order = reading.draw()
    for position, value in enumerate(values):
        axes = [sole(dim) for dim in value.dims[:2]]
        padded = [axis for axis in axes if axis and any(map(_is_padding, axis.track.claims))]
        if padded and padded[0].size == samples:
            assert_role(padded[0], reading.claim(peers_of(value.dims)))
            _set_order(value, padded[0], order)
        if padded or other_counts & set(value.shape[:2]):
            continue  # there is something else of which the batch holds one for each row
        fitting = {at for at, axis in enumerate(axes) if axis and axis.size == samples}
        is_first = position not in candidates
        candidates[position] = fitting = candidates.get(position, fitting) & fitting
        if len(fitting) == 1 and (axis := axes[at := min(fitting)]) and not (at and is_first):
            if value.rank > 1 and _may_count(value.shape[1 - at], samples):
                candidates[position] = set()
            else:
                was_drawn = any(claim.kind is Kind.RANDOM_ROWS for claim in axis.track.claims)  # by the sampler
                assert_role(axis, reading.claim(peers_of(value.dims), Kind.SHUFFLED if was_drawn else Kind.COUNTED))
                _set_order(value, axis, order)


def _set_order(value: Value, rows: Axis, order: Order | None) -> None:
    value.layout = tuple((rows._replace(order=order),) if dim == (rows,) else dim for dim in value.dims)


def _may_count(size: Size, samples: Size) -> bool:
    """The samples after all: with a few dropped, or with two views of each."""
    if not isinstance(size, int) or not isinstance(samples, int):
        return False
    return 0.75 * samples <= size < samples or size == 2 * samples


def _is_padding(claim: Claim) -> bool:
    return claim.role is Role.BATCH and (claim.is_padding or claim.kind is Kind.TOKENIZER)
