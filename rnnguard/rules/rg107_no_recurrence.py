"""A layer gets one step at a time and no state, or always the same state, so nothing recurs.

## Why it hurts

One step from a blank state is a feed-forward layer: the recurrent weights never act, and no step knows of the one
before it. This happens when a window is made the features, when one sequence is given in the wrong layout, and when a
generating loop drops the state. A decoder that is given the encoder's state again at each turn knows only its last
token.

## Wrong

```python
lstm, head = nn.LSTM(3, 8, batch_first=True), nn.Linear(8, 1)
for day in range(5):
    hours, y = torch.randn(24, 3), torch.randn(24, 1)
    out, _ = lstm(hours.unsqueeze(1))
    loss = F.mse_loss(head(out.flatten(0, 1)), y)
```

## Right

```python
lstm, head = nn.LSTM(3, 8, batch_first=True), nn.Linear(8, 1)
for day in range(5):
    hours, y = torch.randn(24, 3), torch.randn(24, 1)
    out, _ = lstm(hours.unsqueeze(0))
    loss = F.mse_loss(head(out.flatten(0, 1)), y)
```

## Limits

The rule covers torch's RNN, GRU and LSTM and their Cells. It does not cover a cell that you wrote, or attention.

The first step of a loop has no state either, and some sequences are one step long. So the rule waits for several such
calls in a row, with no state handed on in between. Where the rows of any call are known to be separate samples, the
model still works as a feed-forward one, and the rule gives one piece of advice for the layer. A layer that has not been
trained yet gets only advice too, unless it is given token ids or the calls are seen to be the steps of one sequence.

Token ids of the shape (batch, 1) may be a batch of one-word sentences. So a loop that generates several rows at once
with no state can be missed, unless it adds the time axis itself, as with `unsqueeze`.

Calls from one state are right when they score candidates, extend beams, or read a growing prefix. So the same state is
reported only where each call follows on from the last: its input is made from the last output, or is the next entry of
an axis that is known to be time, is indexed by `t` or `step`, or is also the targets' axis. Numbers that are fed back
may be one forecast that is being refined, so that gets advice.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnnguard.algebra.axes import factors, holds
from rnnguard.algebra.events import LayerCall, LossCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.usage import are_samples
from rnnguard.algebra.history import LONGEST_CHANCE_RUN, History, Link, Restart
from rnnguard.algebra.marks import Pass, Pick, Tokens
from rnnguard.algebra.patterns.restarts import is_step
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value
from rnnguard.rules.phrases import built, has_axes
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule, RunMisses

RULE = Rule(
    "RG107",
    "no-recurrence",
    __doc__,
    Mistake.SHAPE,
    same_as="batch-time-swap",  # its single step is a batch of one
    repair_order=5,
    run_misses=RunMisses.AT_UNKNOWN_LAYOUT,
)


@RULE.on(LayerCall, Depth.REST)
def at_call(call: LayerCall) -> Diagnosis | None:
    by_chance = LONGEST_CHANCE_RUN // 4 if factors(call.time_and_batch) else LONGEST_CHANCE_RUN
    if not call.padded or not call.is_idle or call.history.idle_calls < by_chance:
        return None
    if _is_cut_from_data(call.padded, call.layer):
        return None
    return _diagnosis(call.site, call.layer, call.padded, call.history)


@RULE.on(LossCall, Depth.REST)
def at_loss(loss: LossCall) -> Diagnosis | None:
    """A whole batch is trained on for the second time, and the layer has yet to recur."""
    for source in loss.input.all(Pass):
        history = source.history
        has_never_recurred = history.idle_calls > 1 and not _has_recurred(history)
        if has_never_recurred and factors([source.batch]) and not _is_cut_from_data(source.input, source.layer):
            return _diagnosis(source.site, source.layer, source.input, history)
    return None


# How many turns in a row show it. A number that was read can be the next input by chance.
_TURNS = {Link.FED_BACK: 2, Link.NEXT_STEP: 2, Link.NEXT_ENTRY: 2, Link.DRAWN: 5}


@RULE.on(LayerCall, Depth.REST)
def same_state(call: LayerCall) -> Diagnosis | None:
    restart = call.history.restart
    if not restart or restart.link is Link.NEXT_ENTRY or restart.turns < _TURNS[restart.link]:
        return None
    is_walked = restart.link is Link.NEXT_STEP
    how = "the next step of one sequence" if is_walked else "made from the output of the turn before"
    found = _restarted(restart, call.layer, f"each turn's input is {how}")
    may_refine = restart.link is Link.FED_BACK and call.padded and not call.padded.has(Tokens)
    return replace(found, severity="advice") if may_refine else found


@RULE.on(LossCall, Depth.REST)
def same_state_along_targets(loss: LossCall) -> Iterator[Diagnosis]:
    for source in loss.input.all(Pass):
        restart = source.history.restart
        if restart and restart.axis and restart.link is Link.NEXT_ENTRY and restart.turns >= _TURNS[restart.link]:
            picked = tuple(each.axis for each in loss.target.all(Pick))
            if holds([*loss.target.dims, picked], restart.axis):
                yield _restarted(restart, source.layer, f"the turns walk along the targets of the loss at {loss.site}")


def _restarted(restart: Restart, layer: Layer, evidence: str) -> Diagnosis:
    call = "state = cell(x, state)" if layer.is_cell else "out, state = layer(x, state)"
    return Diagnosis(
        restart.site,
        f"{layer.name} starts each turn of a loop from the same state, so nothing recurs",
        "is not the state that the last turn returned",
        (evidence,),
        f"hand the returned state to the next turn, as in `{call}`",
        "warning",
        argument=1,
        layer=layer,
    )


def _may_be_samples(input: Value, history: History) -> bool:
    """Evaluation can come before the training that would show what the rows are."""
    is_fed_back = any(each.history is history for each in input.all(Pass))
    is_walked = any(map(is_step, input.all(Pick)))
    return not (history.was_trained or input.has(Tokens) or is_fed_back or is_walked)


def _is_cut_from_data(input: Value, layer: Layer) -> bool:
    """A batch of sentences that are sorted by length may well be one word long."""
    if layer.is_cell or not input.has(Tokens) or input.rank < 3:
        return False
    time, batch = input.dims[1::-1] if layer.batch_first else input.dims[:2]
    return bool(time[0].evidence(Role.TIME) or (factors([batch]) and not time[0].track.added_at))


def _has_recurred(history: History) -> bool:
    return history.sequences > 0 or history.has_carried


def _diagnosis(site: Site, layer: Layer, input: Value, history: History) -> Diagnosis:
    rows, label, has_recurred = factors(input.dims[:-1]), has_axes(input), _has_recurred(history)
    # A layer that takes samples one step long does so wherever it is called, and is told so once.
    first = history.single_steps
    is_meant = not has_recurred and (first is not None or are_samples(rows))
    if is_meant and first and (first.site != site or not are_samples(rows)):
        site, label, rows = first.site, "", factors([first.batch])
    help = "hand the returned state to the next call, as in `out, state = layer(x, state)`"
    if rows and not layer.is_cell and not has_recurred:
        windows = "if each row is a window of values, put those along the time axis, with `input_size=1`"
        swap = f"if the rows are the steps of one sequence, use `batch_first={not layer.batch_first}`"
        help = "\n".join([*([] if is_meant else [swap]), windows, f"if the calls are the steps, {help}"])
    return Diagnosis(
        site,
        f"{layer.name} gets one step at a time and no state, so nothing recurs",
        label,
        (
            "" if layer.is_cell else built(layer, f"to expect {layer.expects}"),
            "earlier calls did recur, so the layer has learnt to rely on its state" if has_recurred else "",
        ),
        help,
        "advice" if is_meant or (not has_recurred and _may_be_samples(input, history)) else "warning",
        argument=0,
        layer=layer,
    )
