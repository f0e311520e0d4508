"""What a `DataLoader` shows about its batches."""

from itertools import islice
from types import FrameType, FunctionType
from typing import Any

from torch.utils import data

from rnnguard.algebra.specs.loaders import SAMPLERS, Reading, collated, gathered, shuffles
from rnnguard.runtime.nested import tensors_in
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import (
    LoaderIterator,
    LoaderSettings,
    batches_yielded,
    is_full_batch,
    loader_settings,
)

MAX_TENSORS = 4096  # of one batch, which may refer to its whole dataset
MAX_WRAPPERS = 6  # of samplers around samplers


def is_worth_tracing(iterator: LoaderIterator, caller: FrameType) -> bool:
    """Whether the making of the next batch can show anything. It costs several operations for each sample."""
    loader = loader_settings(iterator)
    collate = loader.collate.__code__ if type(loader.collate) is FunctionType else loader.collate
    session.policy.meet(
        (
            session.sites.user_site(caller),
            id(type(loader.dataset)),
            id(collate),
            shuffles(loader.batch_sampler, _describe),
        )
    )
    # Default collation is known without looking, but a sample's own axes may have been named.
    return session.policy.is_tracing and (batches_yielded(iterator) == 0 or not _is_default(loader))


def _is_default(loader: LoaderSettings) -> bool:
    return loader.batch_sampler is not None and loader.collate is data.default_collate


def label_batch(iterator: LoaderIterator, batch: object, caller: FrameType) -> None:
    loader, site = loader_settings(iterator), session.sites.user_site(caller)
    tensors = islice(tensors_in(batch, of_any_class=True), MAX_TENSORS)
    values = [value for value in map(session.table.value_of, tensors) if value.layout]
    sampler = loader.batch_sampler
    reading = Reading(site, shuffles(sampler, _describe))
    if _is_default(loader):
        collated(values, reading)
    elif type(sampler) is data.BatchSampler and sampler.batch_size > 1 and is_full_batch(iterator):
        gathered(values, sampler.batch_size, session.sample_axes.setdefault(iterator, {}), reading)


def _describe(sampler: Any) -> tuple[str, dict[str, Any]]:
    for _ in range(MAX_WRAPPERS):
        if type(sampler).__module__.startswith("accelerate") and "batch_sampler" in vars(sampler):
            sampler = vars(sampler)["batch_sampler"]  # it shards the loader's own
    kind = next((name for name in SAMPLERS if issubclass(type(sampler), getattr(data, name))), "")
    # A subclass of `BatchSampler` may group the samples in any way.
    is_known = kind and (kind != "BatchSampler" or type(sampler) is data.BatchSampler)
    return (kind, vars(sampler)) if is_known else ("", {})
