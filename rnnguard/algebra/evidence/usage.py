"""Evidence that appears only in use: at a layer, or at a loss, where a prediction meets its target."""

from dataclasses import replace

from rnnguard.algebra.axes import Axis, Dim, Layout, assert_role, factors, holds, peers_of, size_of, sole
from rnnguard.algebra.events import LayerCall, LossCall
from rnnguard.algebra.evidence.claims import Claim, Kind, Role, Strength
from rnnguard.algebra.evidence.grids import Grid, is_shifted, transposed
from rnnguard.algebra.marks import BatchHit, Pass, Pooled, Sampled, Start, Tokens
from rnnguard.algebra.sizes import add, differ, equal, is_many
from rnnguard.algebra.specs.attention import ATTENTION

LONGEST_HORIZON = 5  # how many steps ahead of the inputs the targets are looked for


def learn_from(loss: LossCall) -> None:
    """Give the axes that went through the prediction's layers the roles that this loss shows."""
    for source in loss.input.all(Pass):
        peers = peers_of((*source.layout, source.time, source.batch))
        if (shift := shifted_axes(source, loss)) and not _may_be_windows(source, shift[0], loss):
            for axis in shift:
                assert_role(axis, Claim(Role.TIME, Kind.SHIFTED, loss.site, peers))
        time, batch = sole(source.time), sole(source.batch)
        if time and batch and _may_be_a_set(source, time, batch, loss):
            assert_role(time, Claim(Role.TIME, Kind.ACROSS, source.site, peers))
        if batch and _is_scored_alone(source, batch, loss):
            assert_role(batch, Claim(Role.BATCH, Kind.SCORED, loss.site, peers))
        if not time or not batch or loss.rejected or batch.evidence(Role.BATCH) or time.evidence(Role.TIME):
            continue
        if shown := _shows_batch(source, loss, time, batch):
            assert_role(time, Claim(Role.BATCH, shown[0], loss.site, peers, shown[1]))


def runs_along(source: Pass, axis: Axis) -> bool:
    """An attention across what another layer kept apart has no `time` of its own, so its layout counts too."""
    is_batched = len(source.layout) == 3 and source.layer.batch_first is not None and not source.walked_at
    return holds([source.layout[bool(source.layer.batch_first)] if is_batched else source.time], axis)


def _may_be_a_set(source: Pass, rows: Axis, beside: Axis, loss: LossCall) -> bool:
    """Factorised attention: one layer relates the agents or variables of each step, and another one the steps."""
    if source.layer.kind not in ATTENTION or rows.track.claim:
        return False
    others = [each for each in loss.input.all(Pass) if runs_along(each, beside)]
    if beside.evidence(Role.TIME):
        return bool(others) or loss.is_supposed  # the other layer may be out of sight with the loss
    return any(each.layer.batch_first is source.layer.batch_first for each in others)  # the axes were moved for it


def learn_from_call(call: LayerCall) -> None:
    """What the values that went into the model show, and the layer's other calls."""
    _compare_padding(call)
    if not call.padded or call.start is Start.CARRIED:
        return
    for sample in call.padded.all(Sampled):
        is_new = all(is_many(axis.size) and not axis.used_as for axis in sample.axes)
        if is_new and (shown := _rows_shown_by(sample, call.padded.has(Tokens))):
            assert_role(shown[0], Claim(Role.BATCH, shown[1], sample.site, peers_of([sample.axes])))


def are_samples(rows: list[Axis]) -> bool:
    return any(axis.evidence(Role.BATCH, Strength.NAMES) for axis in rows)


def _padding_claim(axis: Axis, role: Role) -> Claim | None:
    return next((each for each in axis.track.claims if each.kind is Kind.PADDING and each.role is role), None)


def learn_from_last_entry(dim: Dim, layout: Layout) -> None:
    """Of a sequence, the last entry matters. Of the objects in a frame, it is just any."""
    if len(dim) == 1 and _padding_claim(dim[0], Role.TIME):
        for axis in factors(layout):
            if rows := _padding_claim(axis, Role.BATCH):
                assert_role(axis, replace(rows, kind=Kind.PADDED_SEQUENCES))


def _compare_padding(call: LayerCall) -> None:
    """A layer that runs along a padded axis shows that sequences were padded, and not the objects of each frame."""
    for axis in call.time_and_batch[0]:
        if axis.track.padded_from and _padding_claim(axis, Role.TIME):
            assert_role(axis.track.padded_from, Claim(Role.TIME, Kind.RUN_ALONG, call.site))
        earlier = (steps for use in call.history.uses.values() for steps in use.time)
        if (rows := _padding_claim(axis, Role.BATCH)) and any(_padding_claim(each, Role.TIME) for each in earlier):
            assert_role(axis, replace(rows, kind=Kind.PADDED_SEQUENCES))


def learn_from_state(call: LayerCall, this: Pass) -> None:
    """What bears out the layer's batch axis: its steps in a loop, or a state that is known to be for that batch."""
    steps, batch_size = size_of(this.time), size_of(this.batch)
    if len(this.batch) != 1 or call.rejected or this.walked_at or any(a.evidence(Role.BATCH) for a in this.time):
        return
    if this.carried and steps == 1:
        call.history.stepped_batches.add(batch_size)
    is_unique = steps == 1 or differ(steps, batch_size)
    if this.batch[0].evidence(Role.TIME) or not is_unique:
        return
    if batch_size in call.history.stepped_batches:
        assert_role(this.batch[0], Claim(Role.BATCH, Kind.STEPPED, call.site))
    for _, state in call.batched_states[:1]:
        if equal(state.shape[-2], batch_size) and state.dims[-2][0].is_shown_as(Role.BATCH):
            assert_role(this.batch[0], Claim(Role.BATCH, Kind.STATE, call.site))


def _rows_shown_by(sample: Sampled, are_tokens: bool) -> tuple[Axis, Kind] | None:
    if sample.ragged_along is not None:
        return sample.axes[1 - sample.ragged_along], Kind.RAGGED
    if not is_shifted(sample.grids[0][:-1], sample.grids[0][1:]):  # which would be true along both axes
        return None
    if rows := next((axis for axis in sample.axes if axis.evidence(Role.BATCH)), None):
        return None if are_tokens else (rows, Kind.SLIDING_WINDOWS)
    first, second = sample.axes if sample.axes[0].came_before(sample.axes[1]) else sample.axes[::-1]
    are_many = isinstance(first.size, int) and isinstance(second.size, int) and first.size > 2 * second.size
    return (first, Kind.OVERLAPPING) if are_many else None


def _may_be_windows(source: Pass, axis: Axis, loss: LossCall) -> bool:
    """Each row may be a sequence of its own that predicts the next row: a window, a day, a sentence."""
    time = sole(source.time)
    if not holds([source.batch], axis):
        return False
    if not time:
        return not source.input.has(Tokens)  # a look-back of one
    windows = [each.window for each in (axis, *factors(loss.input.dims)) if each.track is axis.track and each.window]
    are_rows = time.track.serial in windows[0].row_axes if windows else axis.came_before(time)
    predicts_tokens = source.input.has(Tokens) and source is loss.input.all(Pass)[-1] and holds(loss.input.dims, time)
    return are_rows and not predicts_tokens


def compares_statistics(hit: BatchHit, loss: LossCall) -> bool:
    """The target was pooled over as many samples, for this loss: as in feature matching."""
    pooled = [each for each in loss.target.all(Pooled) if not differ(each.axis.size, hit.hit.size)]
    together = loss.handwritten or loss.target.has(Pass) or str(hit.site) in (str(each.site) for each in pooled)
    return hit.action == "pooling" and bool(pooled) and together


def shifted_axes(source: Pass, loss: LossCall) -> tuple[Axis, Axis] | None:
    """The axis of a layer's input, and of the target, along which the target is that input one step later."""
    if pair := shifted_by_slices(factors(source.layout), loss):
        return pair
    if loss.target_sample:
        for sample in source.input.all(Sampled):
            for by in range(1, LONGEST_HORIZON + 1):
                if pair := shift_in_values(sample, loss.target_sample, by):
                    return pair
    return None


def has_decoder(axis: Axis, own: list[Tokens], after: int, loss: LossCall) -> bool:
    """A layer `after` this one has other tokens than its `own`, so a whole input only shares the targets' axis."""
    decoded = (each.input.all(Tokens) for each in loss.input.all(Pass) if each.serial > after)
    return not axis.window and any(lookup not in own for lookups in decoded for lookup in lookups)


def shifted_by_slices(axes: list[Axis], loss: LossCall) -> tuple[Axis, Axis] | None:
    for axis in axes:
        for other in factors(loss.target.dims):
            a, b = axis.window, other.window
            same_cut = a and b and a.base == b.base and axis.track is other.track and equal(axis.size, other.size)
            if a and b and same_cut and equal(add(a.start, 1), b.start):
                return axis, other
        for predicted, other in _one_step_apart(loss):
            if not axis.window and not loss.target.has(Pass) and axis.track is predicted.track is other.track:
                return axis, other
    return None


def _one_step_apart(loss: LossCall) -> list[tuple[Axis, Axis]]:
    """Paired axes of prediction and target that were cut as `[:-1]` and `[1:]`."""
    pairs = zip(*(factors(rows) for rows in loss.rows), strict=False)
    cut = [(a, b, a.window.start, b.window.start) for a, b in pairs if a.window and b.window]
    return [(a, b) for a, b, *starts in cut if starts == [0, 1] and equal(a.size, b.size)]


def shift_in_values(inputs: Sampled, targets: Sampled, by: int) -> tuple[Axis, Axis] | None:
    matches = [
        (inputs.axes[i], targets.axes[j])
        for i in (0, 1)
        for j in (0, 1)
        if inputs.axes[i].size == targets.axes[j].size
        and inputs.axes[1 - i].size == targets.axes[1 - j].size
        and any(is_shifted(_along(grid, i), _along(targets.grids[0], j), by) for grid in inputs.grids)
    ]
    if len(matches) > 1 and by:  # overlapping windows are shifted along both axes
        matches = [pair for pair in matches if not pair[0].evidence(Role.BATCH, Strength.USAGE)]
    return matches[0] if len(matches) == 1 or (matches and not by) else None


def _along(grid: Grid, position: int) -> Grid:
    return grid if position == 1 else transposed(grid)


def _is_scored_alone(source: Pass, batch: Axis, loss: LossCall) -> bool:
    """The layer's steps were summarised, and each of its samples has a target: the other layout would not fit."""
    if loss.rejected or loss.is_supposed or loss.name == "product" or not sole(source.time):
        return False
    left, right = (factors(rows) for rows in loss.rows)
    if not differ(source.time[0].size, batch.size) or holds(loss.input.dims, source.time[0]):
        return False
    is_contested = source.time[0].evidence(Role.BATCH) or batch.evidence(Role.TIME)
    return not is_contested and any(
        a.track is batch.track and equal(a.size, b.size) for a, b in zip(left, right, strict=False)
    )


def _shows_batch(source: Pass, loss: LossCall, time: Axis, batch: Axis) -> tuple[Kind, str] | None:
    """What in the loss's rows shows that `time`, along which the layer ran, holds the samples."""
    left, right = (factors(rows) for rows in loss.rows)
    if loss.kind == "ctc":
        return (Kind.CTC, "") if holds([tuple(left[:1])], time) and holds(loss.input.dims[:1], batch) else None
    if len(left) != len(right) or not all(equal(a.size, b.size) for a, b in zip(left, right, strict=True)):
        return None
    partner = next((b for a, b in zip(left, right, strict=True) if a.track is time.track), None)
    if partner is None or partner.evidence(Role.TIME):
        return None
    if not holds(loss.input.dims, batch):
        hit = _summary(source, loss, time, batch)
        return (Kind.SUMMARISED, f"the {hit.action} at {hit.site}") if hit else None
    cut = (a for a in left if a.track is batch.track and a.window and a.window.start == 0)
    if any(equal(add(a.size, 1), batch.size) and not _may_be_windows(source, a, loss) for a in cut):
        return Kind.LAST_LEFT_OUT, ""
    claim = partner.evidence(Role.BATCH, Strength.NAMES)
    if not claim or (claim.is_padding and time.track.claim and time.track.claim.is_padding):
        return None  # targets that are padded like the inputs show nothing new
    return Kind.PAIRED, claim.explain()


def _summary(source: Pass, loss: LossCall, time: Axis, batch: Axis) -> BatchHit | None:
    """The pooling or last entry that removed the layer's batch axis, as one would remove time."""
    hits = (hit for hit in loss.input.all(BatchHit) if hit.hit.track is batch.track and hit.spared.track is time.track)
    hit = next(hits, None)
    if not hit or (hit.action != "pooling" and hit.index != -1) or source.carried or compares_statistics(hit, loss):
        return None
    # With equal sizes the index may be the mistake instead. Data mostly comes with its samples first.
    return hit if differ(time.size, batch.size) or (time.came_before(batch) and hit.index == -1) else None
