"""Other values for a model's input: different, yet as valid as the ones it was given."""

import torch
from torch import Tensor, nn

_DRAWS = 8


def other_values(rows: Tensor, model: nn.Module, attempt: int) -> Tensor:
    """Like `rows` (batch, time, the rest), with every sample changed. Later attempts are bolder.

    Steps are replaced by other steps of the same batch, so ids stay in the vocabulary and one-hot rows one-hot.
    Padding stays where it is, because models work lengths out from it.
    """
    generator = torch.Generator().manual_seed(attempt)
    embeddings = [module for module in model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag)]
    is_content = ~_is_padding(rows, embeddings)
    result, pool = rows.clone(), rows[is_content]
    for _ in range(_DRAWS if len(pool) else 0):
        picks = torch.randint(len(pool), rows.shape[:2], generator=generator, device="cpu").to(rows.device)
        pending = is_content & _same(result, rows)
        result[pending] = pool[picks[pending]]

    # Dummy inputs, such as all zeros, have nothing to swap in.
    unchanged = _same(result, rows).all(dim=1, keepdim=True) | (attempt >= 2)
    invent = unchanged & (is_content | ~is_content.any(dim=1, keepdim=True))
    invented = _invented(rows, embeddings, generator)
    return torch.where(invent.unsqueeze(-1), invented, result)


def _same(first: Tensor, second: Tensor) -> Tensor:
    return ((first == second) | (first.isnan() & second.isnan())).all(dim=-1)


def _is_padding(rows: Tensor, embeddings: list[nn.Embedding | nn.EmbeddingBag]) -> Tensor:
    fillers: set[float] = {0}
    if not rows.is_floating_point():
        fillers = {table.padding_idx for table in embeddings if table.padding_idx is not None} or fillers
    if rows.shape[1] > 2:  # a value that some samples, but not all, end in a run of
        tails = rows[:, -2:].flatten(1)
        in_a_run = (tails == tails[:, :1]).all(dim=1)
        if not in_a_run.all():
            fillers |= set(tails[in_a_run, 0].tolist())
    return torch.stack([(rows == filler).all(dim=-1) for filler in fillers]).any(dim=0)


def _invented(rows: Tensor, embeddings: list[nn.Embedding | nn.EmbeddingBag], generator: torch.Generator) -> Tensor:
    if rows.dtype == torch.bool:
        return ~rows
    if rows.is_floating_point() or rows.is_complex():
        scale = float(rows.abs().nan_to_num(0, 0, 0).max()) or 1.0
        noise = torch.rand(rows.shape, generator=generator, device="cpu").to(rows)
        return rows / 2 + scale * (0.1 + 0.4 * noise)  # keeps positive inputs positive, and probabilities below 1
    # Each column may have a vocabulary of its own. Ids up to its largest are valid; a table may be for other ids.
    least = min([2, *(table.num_embeddings for table in embeddings)])
    limits = (rows.amax(dim=(0, 1)).long() + 1).clamp(min=least)
    return ((rows.long() + 1) % limits).to(rows.dtype)


def padded_ends(rows: Tensor, model: nn.Module) -> Tensor:
    """As (batch, time): the runs of padding that rows start or end in. A dummy row of nothing else has none."""
    embeddings = [module for module in model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag)]
    is_padding = _is_padding(rows, embeddings)
    return at_the_ends(is_padding) & ~is_padding.all(1, keepdim=True)


def at_the_ends(marked: Tensor) -> Tensor:
    return marked.cummin(1).values | marked.flip(1).cummin(1).values.flip(1)


def with_roles_kept(rows: Tensor, segments: Tensor) -> Tensor:
    """Other values for `rows`, in which a model would find the same segments, whatever tokens or flags mark them.

    So a step is replaced only by one that also starts a segment, ends one, or does neither. Of a row's first and last
    step that is not known.
    """
    generator = torch.Generator().manual_seed(0)
    is_border = segments[:, 1:] != segments[:, :-1]
    roles = torch.full_like(segments, -1)
    roles[:, 1:-1] = is_border[:, :-1] + 2 * is_border[:, 1:]
    roles, result = roles.masked_fill(segments < 0, -1).to(rows.device), rows.clone()
    for role in range(4):
        pool = rows[roles == role]
        for _ in range(_DRAWS if len(pool) else 0):
            picks = torch.randint(len(pool), rows.shape[:2], generator=generator, device="cpu").to(rows.device)
            pending = (roles == role) & _same(result, rows)
            result[pending] = pool[picks[pending]]
    if not rows.is_floating_point():
        return result
    is_measured = (rows != rows.round()).flatten(0, 1).any(0)  # a column of whole numbers may be a flag
    return torch.where(is_measured if is_measured.any() else _is_dummy(rows), _invented(rows, [], generator), result)


def _is_dummy(rows: Tensor) -> Tensor:
    return (rows == rows.flatten()[0]).all()
