"""A model can see the step that it is trained to predict.

## Why it hurts

A backward direction, attention with no causal mask, or a convolution that looks ahead has already read the next step
when it is asked to predict it. Targets that were not shifted give the answer away too. The loss falls to almost zero,
and the model is useless as soon as it has to generate or forecast.

## Wrong

```python
tokens = torch.randint(20, (4, 9))
embed, head = nn.Embedding(20, 8), nn.Linear(32, 20)
lstm = nn.LSTM(8, 16, batch_first=True, bidirectional=True)
out, _ = lstm(embed(tokens[:, :-1]))
loss = F.cross_entropy(head(out).transpose(1, 2), tokens[:, 1:])
```

## Right

```python
tokens = torch.randint(20, (4, 9))
embed, head = nn.Embedding(20, 8), nn.Linear(16, 20)
lstm = nn.LSTM(8, 16, batch_first=True)
out, _ = lstm(embed(tokens[:, :-1]))
loss = F.cross_entropy(head(out).transpose(1, 2), tokens[:, 1:])
```

## Limits

The targets must be the model's input one step later, or its token ids unshifted. A model that splits the two directions
and shifts each is left alone, and so is an encoder whose decoder has tokens of its own. An autoencoder or a
variational model that reads its targets gets advice. Where the
loss is unreduced or written by hand, a mask may leave only the last step, so the rule gives advice unless an experiment
shows the leak.
"""

from rnnguard.algebra.axes import factors, holds
from rnnguard.algebra.events import LossCall
from rnnguard.algebra.evidence.usage import has_decoder, shifted_axes
from rnnguard.algebra.experiments import Action, AnswerSeen
from rnnguard.algebra.marks import BothWays, Pass, Pick, Tokens
from rnnguard.algebra.sizes import subtract
from rnnguard.rules.phrases import built
from rnnguard.rules.registry import Depth, Diagnosis, Rule

RULE = Rule("RG401", "future-leak", __doc__)


@RULE.on(LossCall, Depth.REST)
def check(loss: LossCall) -> Diagnosis | None:
    for whole in loss.input.all(BothWays):
        source = whole.source
        shift = shifted_axes(source, loss)
        if not shift or has_decoder(shift[0], source.input.all(Tokens), source.serial, loss):
            continue
        if holds([source.time], shift[0]) and holds(loss.input.dims, shift[0]) and _has_seen(source, loss):
            return Diagnosis(
                source.site,
                f"{source.layer.name} can see the step that it is trained to predict",
                "is read in both directions",
                (
                    f"the targets at {loss.site} are this input one step later",
                    built(source.layer, "with `bidirectional=True`"),
                ),
                "remove `bidirectional=True`, and halve the width of the layer after it",
                "error"
                if loss.is_reduced and not loss.handwritten
                else "advice",  # a mask may leave the last step only
                argument=0,
                layer=source.layer,
            )
    return None


def _has_seen(source: Pass, loss: LossCall) -> bool:
    """If the target is some columns of a table, they must be among the input's. Other covariates may be known ahead."""
    skipped = {axis.track for axis in (*source.time, *source.batch)}
    skipped |= {b.track for a, b in zip(*map(factors, loss.rows), strict=False) if a.track in skipped}
    columns = [(pick.axis, pick.index) for pick in loss.target.all(Pick)]
    columns += [(axis, axis.window.start) for dim in loss.target.dims for axis in dim if axis.window]
    for axis, index in columns:
        if axis.track in skipped or any(
            pick.axis.track is axis.track and pick.index == index for pick in source.input.all(Pick)
        ):
            continue
        given = next((each for each in source.layout[-1] if each.track is axis.track), None)
        if given is None:
            return False
        if given.window:
            offset = subtract(index, given.window.start)
            if not isinstance(offset, int) or not isinstance(given.size, int) or not 0 <= offset < given.size:
                return False
    return True


_HELP = {
    Action.RECURRENCE: "remove `bidirectional=True`, and halve the width of the layer after it",
    Action.ATTENTION: "give it a causal mask, as from `nn.Transformer.generate_square_subsequent_mask`, or "
    "`is_causal=True` in `scaled_dot_product_attention`",
    Action.CONVOLUTION: "pad on the left only, with `F.pad(x, ((kernel_size - 1) * dilation, 0))` and `padding=0`",
}
_OTHERWISE = "let each step see only itself and earlier steps; in attention, fill the later scores with `-inf`"


@RULE.on(AnswerSeen, Depth.REST)
def shown(event: AnswerSeen) -> Diagnosis:
    change = f"changing the input from step {event.step} on moved {event.moved} of the {event.scored} predictions"
    if not event.is_shifted:
        return Diagnosis(
            event.site,
            "the targets are the inputs themselves, so the model only learns to copy",
            "scores each step against its own input",
            (f"{change} whose target is that step",),
            "shift the targets by one step, as in `x, y = tokens[:, :-1], tokens[:, 1:]`",
            "warning",
        )
    if event.excuse:
        message = f"the predictions see their own targets through {event.excuse}"
        help = "if that is meant, ignore this; the loss then says nothing of how well the model generates"
        return Diagnosis(event.site, message, "", (f"{change} made before that step",), help, "advice")
    return Diagnosis(
        event.site,
        f"`{event.culprit.name}` can see the step that it is trained to predict",
        "the future first leaks here",
        (f"{change} made before that step", f"the targets at {event.loss_site} are the inputs one step later"),
        _HELP.get(event.culprit.action, _OTHERWISE),
    )
