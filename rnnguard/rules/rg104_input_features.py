"""A layer's input has another width than the layer was built for, or the wrong rank.

## Why it hurts

PyTorch raises, but names only two numbers. The usual causes are a convolution's (batch, channels, time) output that was
not transposed, token ids that were not embedded, and a series of single values without a feature axis. A linear layer,
a norm or a convolution is most often built for one direction of a bidirectional layer, or given the time axis as its
features or channels.

## Wrong

```python
conv, gru = nn.Conv1d(4, 16, 3), nn.GRU(16, 32, batch_first=True)
out, _ = gru(conv(torch.randn(5, 4, 50)))
```

## Right

```python
conv, gru = nn.Conv1d(4, 16, 3), nn.GRU(16, 32, batch_first=True)
out, _ = gru(conv(torch.randn(5, 4, 50)).transpose(1, 2))
```

## Limits

When the wrong axis happens to have `input_size` entries, the call may be meant. It gets advice if the layer then steps
through the channels of a convolution. `lint` reports a linear layer, norm or convolution only where its input has
come through a recurrent or attention layer.
"""

from rnnguard.algebra.attention import AttentionCall
from rnnguard.algebra.axes import size_of
from rnnguard.algebra.events import Event, LayerCall, WidthCall
from rnnguard.algebra.evidence.claims import Kind, Role
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.sizes import differ, equal, multiply, show
from rnnguard.algebra.values import Other, Packed, Value
from rnnguard.rules.decided import width_fits
from rnnguard.rules.phrases import built, has_axes
from rnnguard.rules.registry import Certainty, Depth, Diagnosis, Mistake, Rule, unless_rank_is_assumed
from rnnguard.rules.repairs import layers
from rnnguard.rules.swaps import features_misplaced


def _certainty(event: Event) -> Certainty:
    """Where the input has the due rank, the finding is about sizes."""
    if isinstance(event, WidthCall) and event.width.spatial == 0:
        return Certainty.FULL
    if isinstance(event, LayerCall):
        has_due_rank = event.input.data.rank == 2 if isinstance(event.input, Packed) else event.padded is not None
        if has_due_rank:
            return Certainty.FULL
    return unless_rank_is_assumed(event)


RULE = Rule("RG104", "input-features", __doc__, Mistake.SHAPE, certainty=_certainty, is_decided_by=width_fits)


@RULE.on(LayerCall, Depth.FORM, independent=True)
def check(call: LayerCall) -> Diagnosis | None:
    layer, given = call.layer, call.input
    if isinstance(given, Other):
        is_pair = given.type_name == "tuple"
        help = "a recurrent layer returns `(output, state)`: pass on only the output" if is_pair else "pass a tensor"
        return Diagnosis(call.site, f"{layer.name} is given a `{given.type_name}` as input", help=help, argument=0)
    value = given.data if isinstance(given, Packed) else given
    if value.rank != 2 if isinstance(given, Packed) else not call.padded:
        message = f"{layer.name} is given an input with {value.rank} {'axis' if value.rank == 1 else 'axes'}"
    elif differ(value.shape[-1], layer.input_size):
        message = f"{layer.name} is given {show(value.shape[-1])} features instead of {show(layer.input_size)}"
    else:
        return None
    expects = built(layer, f"with `input_size={show(layer.input_size)}`, so it expects {layer.expects}")
    fix = layers.channels_last(call)
    return Diagnosis(call.site, message, has_axes(value), (expects,), _help(call, value), argument=0, fix=fix)


@RULE.on(LayerCall, Depth.REST)
def along_channels(call: LayerCall) -> Diagnosis | None:
    """The sizes fit, because the layer was built with the length as its `input_size`."""
    time, batch = call.time_and_batch
    is_convolved = any(claim.kind is Kind.CONVOLUTION for axis in batch for claim in axis.track.claims)
    if not call.padded or not is_convolved or not features_misplaced(call.padded.dims, time):
        return None
    at = int(bool(call.layer.batch_first))
    return Diagnosis(
        call.site,
        f"{call.layer.name} may be stepping through a convolution's channels instead of time",
        has_axes(call.padded),
        (built(call.layer, f"with `input_size={show(call.layer.input_size)}`, so it expects {call.layer.expects}"),),
        f"move the channels last with `.transpose({at}, 2)`, and build it with `input_size={show(size_of(time))}`",
        "advice",
        argument=0,
    )


def _help(call: LayerCall, value: Value) -> str:
    layer, rank = call.layer, call.layer.batched_rank - isinstance(call.input, Packed)
    if value.dtype in ("int64", "int32") and value.rank < rank:
        return "these look like token ids: pass them through `nn.Embedding` first"
    if value.rank < rank and layer.input_size == 1:
        return "add the feature axis with `.unsqueeze(-1)`"
    if value.rank > rank:
        if layer.is_cell:
            return "a Cell takes one step at a time: loop over the time axis"
        if 1 in value.shape:
            return f"drop the axis of size 1 with `.squeeze({value.shape.index(1)})`"
        return "fold the extra axes into the batch or into the features with `.flatten`"
    for at, size in reversed(list(enumerate(value.shape[:-1]))):
        if equal(size, layer.input_size) and value.dims[-1][0].used_as is not Role.FEATURE:
            return f"the features seem to be on axis {at}: move them last with `.transpose({at}, {value.rank - 1})`"
    if value.rank == rank and call.history.calls_at.total():
        return f"give it {show(layer.input_size)} features, as the earlier calls did"
    if value.rank == rank:
        return f"build the layer with `input_size={show(value.shape[-1])}`, or change what comes before it"
    return f"give it {layer.expects}"


@RULE.on(AttentionCall, Depth.SIZES)
def at_attention(call: AttentionCall) -> Diagnosis | None:
    name, due = call.spec.query, call.layer.input_size
    query = call.tensor(name)
    if not query or query.rank not in (2, 3) or not isinstance(due, int) or not isinstance(query.shape[-1], int):
        return None
    if query.shape[-1] == due or call.rejected is False:
        return None
    is_elsewhere = due in query.shape[1:-1]
    return Diagnosis(
        call.site,
        f"{call.layer.name} takes {due} features, and is given {query.shape[-1]}",
        has_axes(query),
        (built(call.layer, f"to expect {call.layer.expects}"),),
        "move the features to the last axis" if is_elsewhere else f"project the input with `nn.Linear(..., {due})`",
        argument=call.position_of(name),
        layer=call.layer,
    )


@RULE.on(AttentionCall, Depth.SIZES)
def at_keys(call: AttentionCall) -> Diagnosis | None:
    for name, due in call.widths.items():
        given = call.tensor(name)
        if given and given.rank in (2, 3) and isinstance(due, int) and isinstance(found := given.shape[-1], int):
            if found == due or call.rejected is False:
                continue
            setting = {"key": f", or pass `kdim={found}`", "value": f", or pass `vdim={found}`"}.get(name, "")
            return Diagnosis(
                call.site,
                f"{call.layer.name} takes {due} features as `{name}`, and is given {found}",
                has_axes(given),
                (built(call.layer, f"to expect {call.layer.expects}"),),
                f"project it with `nn.Linear({found}, {due})`{setting}",
                argument=call.position_of(name),
                layer=call.layer,
            )
    return None


@RULE.on(WidthCall, Depth.SIZES)
def at_other_layer(call: WidthCall) -> Diagnosis | None:
    at = call.width.position(call.input.rank)
    if at is None or not differ(found := call.input.shape[at], call.due):
        return None
    what = "features" if call.width.spatial == 0 else "channels"
    where = "the last axis" if at == call.input.rank - 1 else f"axis {at}"
    cause, help = _cause_and_help(call, at)
    return Diagnosis(
        call.site,
        f"{call.name} is given {show(found)} {what} instead of {show(call.due)}",
        has_axes(call.input),
        (f"it {f'was built at {call.built}, and ' if call.built else ''}takes {where} for its {what}", cause),
        help,
        argument=0,
    )


def _cause_and_help(call: WidthCall, at: int) -> tuple[str, str]:
    dims, found, setting = call.input.dims, call.input.shape[at], call.width.setting
    rebuild = f"build it with `{setting}={show(found)}`" if setting else f"size the weight for {show(found)}"
    for other, dim in reversed(list(enumerate(dims))):
        is_misplaced = dims[at][-1].used_as is not Role.FEATURE and dim[-1].role in (None, Role.FEATURE)
        if other != at and is_misplaced and equal(size_of(dim), call.due):
            first, second = sorted((at, other))
            return f"axis {other} has {show(call.due)} entries", f"move that axis with `.transpose({first}, {second})`"
    for source in call.input.all(Pass)[-1:]:
        name, one_way = source.layer.name, source.layer.state_widths[0]
        if source.layer.bidirectional and equal(found, multiply(call.due, 2)):
            return f"{name} at {source.site} is bidirectional: each direction gives {show(one_way)}", rebuild
        if source.layer.bidirectional and equal(found, one_way) and equal(multiply(found, 2), call.due):
            cause = f"{name} at {source.site} is bidirectional, and this is one direction"
            return cause, "join the two, as in `torch.cat([h_n[-2], h_n[-1]], dim=-1)`"
    if len(dims[at]) > 1 and any(axis.used_as is Role.TIME for axis in dims[at]):
        cause = "the steps were flattened into that axis, so its size changes with the length"
        return cause, f"take the last step or pool over time first; or, for a fixed length, {rebuild}"
    return "", f"{rebuild}, or change what comes before it"
