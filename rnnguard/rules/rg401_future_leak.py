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

The targets must be the model's input one step later, its token ids unshifted, or for a forecast the end of its window
or its decoder's input. A forecast's data must look like a series, since recalling a step of noise is a test of memory.
A model that splits the two directions and shifts each is left alone, and so is an encoder whose decoder has tokens of
its own. An autoencoder, a variational model or a postnet that reads its targets gets advice. So does a forecast of
every feature of its window's last step, as a detector of anomalies makes. Where the loss is unreduced or written by
hand, a mask may leave only the last step, so the rule gives advice unless an experiment shows the leak.
"""

from rnnguard.algebra.attention import SeesAhead, Unmasked
from rnnguard.algebra.axes import Axis, factors, holds
from rnnguard.algebra.events import LossCall
from rnnguard.algebra.evidence.usage import has_decoder, shift_in_values, shifted_axes, shifted_by_slices
from rnnguard.algebra.experiments import (
    Action,
    AnswerGiven,
    AnswerSeen,
    FutureLeak,
)
from rnnguard.algebra.marks import BothWays, OneWay, Pass, Pick, Sampled, Tokens
from rnnguard.algebra.origins import ResultOf
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import equal, subtract
from rnnguard.rules.phrases import built
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule, RunMisses

RULE = Rule(
    "RG401",
    "future-leak",
    __doc__,
    Mistake.FLOW,
    symptom_of=(Mistake.AXES, "attention-mask"),
    run_misses=RunMisses.WITH_ANY_UNKNOWN_LAYOUT,
)


@RULE.on(LossCall, Depth.REST)
def check(loss: LossCall) -> Diagnosis | None:
    for whole in loss.input.all(BothWays):
        source = whole.source
        shift = shifted_axes(source, loss)
        if not shift or has_decoder(shift[0], source.input.all(Tokens), source.serial, loss):
            continue
        if holds([source.time], shift[0]) and holds(loss.input.dims, shift[0]) and _has_seen(source, loss):
            may_be_masked = not loss.is_reduced or loss.handwritten  # so that only the last step is left
            is_later = any(each.serial < source.serial for each in loss.input.all(Pass))
            may_refine = loss.kind == "pointwise" and is_later  # another layer's predictions
            return Diagnosis(
                source.site,
                f"{source.layer.name} can see the step that it is trained to predict",
                "is read in both directions",
                (
                    f"the targets at {loss.site} are this input one step later",
                    built(source.layer, "with `bidirectional=True`"),
                ),
                "remove `bidirectional=True`, and halve the width of the layer after it",
                "advice" if may_be_masked or may_refine else "error",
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


@RULE.on(AnswerGiven, Depth.REST)
def given(event: AnswerGiven) -> Diagnosis:
    notes = (
        f"the first target is step {event.step} of the {event.steps} that enter at {event.input_site}",
        f"changing that step moved {event.moved} of its {event.scored} predictions",
    )
    if event.excuse:
        help = "if that is meant, ignore this; the loss then says nothing of how well the model forecasts"
        message = f"the predictions see their own targets through {event.excuse}"
        return Diagnosis(event.site, message, "", notes, help, "advice")
    if event.step:
        message = "the forecast's target lies inside its input window"
        help = "end the window before the first target, as in `x, y = windows[:, :-1], windows[:, -1]`"
    else:
        message = "the decoder is given the very steps that it is trained to forecast"
        help = "shift its input by one step: start with the last known step, and leave the last target out"
    return Diagnosis(event.site, message, "scores a copy of the input", notes, help, "warning")


@RULE.on(LossCall, Depth.REST)
def unshifted(loss: LossCall) -> Diagnosis | None:
    if loss.kind != "classes":
        return None
    # The outputs that reach the loss step by step.
    wholes: list[OneWay | BothWays] = [*loss.input.all(OneWay), *loss.input.all(BothWays)]
    for source in (whole.source for whole in wholes if whole.source.input.has(Tokens)):
        if entrance := _entrance_of_targets(source, loss):
            return Diagnosis(
                loss.site,
                f"each step of {source.layer.name} is trained to predict the token that it has just been given",
                "the targets equal the inputs",
                (f"the inputs enter at {entrance}; a model that copies them has no loss",),
                "shift the targets by one step, as in `x = tokens[:, :-1]` and `y = tokens[:, 1:]`",
                "warning",
                layer=source.layer,
            )
    return None


def _entrance_of_targets(source: Pass, loss: LossCall) -> Site | None:
    """Where the targets went into the model, if they did: by their values, or as the very same slice."""
    if targets := loss.target_sample:
        return next((each.site for each in source.input.all(Sampled) if shift_in_values(each, targets, by=0)), None)
    lookups = source.input.all(Tokens)
    is_plain_slice = loss.target.origin is ResultOf.SLICE and not loss.target.has(Pick)
    if not is_plain_slice or len(lookups) != 1 or not lookups[0].are_as_cut:
        return None
    given, wanted = ({a.track: a for a in factors(dims)} for dims in (source.layout[:-1], loss.target.dims))
    if given.keys() != wanted.keys() or not any(axis.window for axis in source.time):
        return None
    return lookups[0].site if all(_is_cut_alike(axis, wanted[track]) for track, axis in given.items()) else None


def _is_cut_alike(a: Axis, b: Axis) -> bool:
    if a.window and b.window:
        return a.window.base == b.window.base and equal(a.window.start, b.window.start) and equal(a.size, b.size)
    return not a.window and not b.window and equal(a.size, b.size)


@RULE.on(FutureLeak, Depth.REST)
def leaked(event: FutureLeak) -> Diagnosis:
    shown = f"changing the input from step {event.changed_from} on changed `{event.output}` at step {event.reached}"
    help = "let each step see only itself and earlier steps: mask attention, and pad convolutions on the left"
    if event.layer and event.layer.bidirectional:
        help = "remove `bidirectional=True`, and halve the width of the layer after it"
    label = "the future first leaks here" if event.is_located else ""
    return Diagnosis(
        event.site, f"{event.module} lets a later step change an earlier one", label, (shown, event.layout), help
    )


@RULE.on(LossCall, Depth.REST)
def looks_ahead(loss: LossCall) -> Diagnosis | None:
    if loss.kind != "classes" or not loss.is_reduced or loss.handwritten:
        return None
    for ahead in loss.input.all(SeesAhead):
        shift = shifted_by_slices([ahead.axis], loss)
        steps = [axis for axis in factors(loss.input.dims) if axis.track is ahead.axis.track]
        if not shift or len(steps) != 1 or not equal(steps[0].size, shift[1].size):
            continue
        if has_decoder(ahead.axis, _tokens_given(ahead, loss), ahead.serial, loss):
            continue
        if ahead.is_convolution and ahead.axis.window and steps[0].window:
            continue  # its output was shifted
        help = "give it a causal mask, as from `nn.Transformer.generate_square_subsequent_mask`"
        if ahead.is_convolution:
            help = "pad on the left only, with `F.pad(x, ((kernel_size - 1) * dilation, 0))` and `padding=0`"
        return Diagnosis(
            ahead.site,
            f"{ahead.name} can see the step that it is trained to predict",
            "is padded on both sides" if ahead.is_convolution else "has no causal mask",
            (f"the targets at {loss.site} are this input one step later",),
            help,
            "warning",
        )
    return None


@RULE.on(LossCall, Depth.REST, independent=True)
def unmasked_after_a_reshape(loss: LossCall) -> Diagnosis | None:
    is_plain = loss.kind == "classes" and loss.is_reduced and not loss.handwritten
    for weights in loss.input.all(Unmasked) if is_plain else ():
        tokens = [each for each in loss.input.all(Tokens) if each.serial < weights.serial]
        if shifted_by_slices([weights.steps], loss) and not has_decoder(weights.steps, tokens, weights.serial, loss):
            message = "this attention can see the step that it is trained to predict"
            note = f"the targets at {loss.site} are its input one step later"
            return Diagnosis(weights.site, message, "has no causal mask", (note,), _OTHERWISE, "warning")
    return None


def _tokens_given(ahead: SeesAhead, loss: LossCall) -> list[Tokens]:
    if source := next((each for each in loss.input.all(Pass) if each.site == ahead.site), None):
        return source.input.all(Tokens)
    return [each for each in loss.input.all(Tokens) if each.serial < ahead.serial]
