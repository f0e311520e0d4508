"""What a `DataLoader` shows about its batches."""

from types import FrameType, FunctionType
from typing import Any

from torch.utils import data

from rnnguard.algebra.axes import assert_role, peers_of, sole
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.evidence.given import collated, loader_claim
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Value
from rnnguard.runtime.session import session
from rnnguard.runtime.state.vigil import BATCH
from rnnguard.runtime.torch_private import LoaderIterator, LoaderSettings, is_full_batch, loader_settings
from rnnguard.runtime.tracing.containers import tensors_in

MAX_WRAPPERS = 6  # of samplers around samplers

_SHUFFLERS = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)


def is_worth_tracing(iterator: LoaderIterator, caller: FrameType) -> bool:
    """Whether the making of the next batch can show anything. It costs several operations for each sample."""
    loader = loader_settings(iterator)
    collate = loader.collate.__code__ if type(loader.collate) is FunctionType else loader.collate
    session.vigil.meet(
        (session.sites.user_site(caller), id(loader.dataset), id(collate), _shuffles(loader.batch_sampler))
    )
    # Default collation is known without looking, but a sample's own axes may have been named.
    return session.vigil.patience > 0 and (loader.batches_yielded == 0 or not _is_default(loader))


def _is_default(loader: LoaderSettings) -> bool:
    return loader.batch_sampler is not None and loader.collate is data.default_collate


def label_batch(iterator: LoaderIterator, batch: object, caller: FrameType) -> None:
    loader, site = loader_settings(iterator), session.sites.user_site(caller)
    session.vigil.patience -= BATCH
    values = [value for value in map(session.table.value_of, tensors_in(batch)) if value.layout]
    sampler = loader.batch_sampler
    if _is_default(loader):
        collated(values, site, _shuffles(sampler))
    elif type(sampler) is data.BatchSampler and sampler.batch_size > 1 and is_full_batch(iterator):
        history = session.sample_axes.setdefault(iterator, {})
        _label_custom(values, sampler.batch_size, history, site, _shuffles(sampler))


def _plain_batch_sampler(sampler: Any) -> data.BatchSampler | None:
    """Accelerate wraps the loader's own in one that shards it."""
    for _ in range(MAX_WRAPPERS):
        if type(sampler) is data.BatchSampler:
            return sampler
        sampler = vars(sampler).get("batch_sampler") if type(sampler).__module__.startswith("accelerate") else None
    return None


def _shuffles(batch_sampler: Any) -> bool:
    plain = _plain_batch_sampler(batch_sampler)
    sampler = None if plain is None else plain.sampler
    if issubclass(type(sampler), data.DistributedSampler):
        return vars(sampler).get("shuffle") is True
    return issubclass(type(sampler), _SHUFFLERS)


def _label_custom(values: list[Value], samples: int, history: dict[int, set[int]], site: Site, shuffled: bool) -> None:
    """A custom `collate_fn` may put the samples anywhere, and in a worker it cannot be watched. Sizes may tell."""
    other_counts = {value.shape[0] for value in values if value.rank == 1} - {samples}
    for position, value in enumerate(values):
        axes = [sole(dim) for dim in value.dims[:2]]
        padded = [axis for axis in axes if axis and any(map(_is_padding, axis.track.claims))]
        if padded and padded[0].size == samples:
            assert_role(padded[0], loader_claim(site, shuffled, peers_of(value.dims)))
        if padded or other_counts & set(value.shape[:2]):
            continue  # there is something else of which the batch holds one for each row
        fitting = {at for at, axis in enumerate(axes) if axis and axis.size == samples}
        is_first = position not in history
        history[position] = fitting = history.get(position, fitting) & fitting
        if len(fitting) == 1 and (axis := axes[at := min(fitting)]) and not (at and is_first):
            other: Any = value.shape[1 - at] if value.rank > 1 else 0
            # The other axis may be the samples after all: with a few dropped, or with two views of each.
            if 0.75 * samples <= other < samples or other == 2 * samples:
                history[position] = set()
            else:
                kind = Kind.COUNTED if shuffled else Kind.LOADER
                assert_role(axis, Claim(Role.BATCH, kind, site, peers_of(value.dims)))


def _is_padding(claim: Claim) -> bool:
    return claim.role is Role.BATCH and claim.kind in (Kind.PADDING, Kind.PADDED_FRAMES, Kind.TOKENIZER)
