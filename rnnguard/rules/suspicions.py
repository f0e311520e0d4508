"""The share of RG401, RG601 to RG603 and RG605 that the source alone decides. A run tries these out instead."""

from collections.abc import Iterator

from rnnguard.algebra.attention import SeesAhead
from rnnguard.algebra.axes import factors
from rnnguard.algebra.events import LossCall
from rnnguard.algebra.evidence.usage import has_decoder, shifted_by_slices
from rnnguard.algebra.marks import Pass, Tokens
from rnnguard.algebra.padding import Contact, Hiding, MetPadding
from rnnguard.algebra.sizes import equal
from rnnguard.algebra.values import Value
from rnnguard.rules import (
    rg401_future_leak,
    rg601_padded_last_step,
    rg602_padding_leak,
    rg603_loss_on_padding,
    rg605_attention_mask,
)
from rnnguard.rules.registry import Depth, Diagnosis

_PACK = "pack the input, with `pack_padded_sequence(x, lengths, enforce_sorted=False)` and the layer's `batch_first`"
_WORDS = {
    Contact.LAST_STEP: (
        "this step is padding in every short row",
        "take each row's own last step, as in `out[torch.arange(len(lengths)), lengths - 1]` with the batch first",
    ),
    Contact.FINAL_STATE: ("the final state of {} comes after the padding of short rows", _PACK),
    Contact.BACKWARD_DIRECTION: ("the backward direction of {} starts in the padding", _PACK),
    Contact.POOLING: ("{} takes in padding", "leave the padded steps out with a mask, and divide by the lengths"),
    Contact.ATTENTION: ("{} takes in padding", "give it a mask that hides the padded keys, such as `key_padding_mask`"),
    Contact.LOSS: ("{} scores padded steps", "score only the real steps, with `ignore_index` or a mask"),
}


def _met(value: Value, *contacts: Contact) -> Iterator[Diagnosis]:
    for met in value.all(MetPadding):
        if met.contact in contacts and not met.padded.may_be_masked:
            message, help = _WORDS[met.contact]
            note = f"short rows are padded at the end at {met.padded.site}, and no mask is applied after that"
            related = ((met.padded.site, "the padding is added here"),)
            yield Diagnosis(met.site, message.format(met.name), "", (note,), help, "warning", related=related)


@rg601_padded_last_step.RULE.on(LossCall, Depth.REST)
def read_in_padding(loss: LossCall) -> Iterator[Diagnosis]:
    return _met(loss.input, Contact.LAST_STEP, Contact.FINAL_STATE)


@rg602_padding_leak.RULE.on(LossCall, Depth.REST)
def taken_in(loss: LossCall) -> Diagnosis | None:
    return next(_met(loss.input, Contact.BACKWARD_DIRECTION, Contact.POOLING, Contact.ATTENTION), None)


@rg603_loss_on_padding.RULE.on(LossCall, Depth.REST)
def scored(loss: LossCall) -> Iterator[Diagnosis]:
    return _met(loss.target, Contact.LOSS)


@rg605_attention_mask.RULE.on(Hiding, Depth.REST)
def useless_mask(event: Hiding) -> Diagnosis | None:
    mask, due = event.mask, "is_padding" if event.hides else "is_content"
    if mask.origin not in ("is_padding", "is_content"):
        return None
    help = f"use the boolean mask `tokens {'==' if event.hides else '!='} pad`"
    if mask.dtype == "float32":
        note = "a mask of numbers is added to the scores, so its ones and zeros hide nothing"
        return Diagnosis(event.site, f"{event.subject} does not hide the padding", "", (note,), help, "warning")
    if mask.dtype != "bool" or mask.origin == due:
        return None
    note = f"it hides the steps where the mask is `{event.hides}`, and those are the real ones"
    return Diagnosis(
        event.site, f"{event.subject} hides the content, and not the padding", "", (note,), help, "warning"
    )


def _tokens_given(ahead: SeesAhead, loss: LossCall) -> list[Tokens]:
    if source := next((each for each in loss.input.all(Pass) if each.site == ahead.site), None):
        return source.input.all(Tokens)
    return [each for each in loss.input.all(Tokens) if each.serial < ahead.serial]


@rg401_future_leak.RULE.on(LossCall, Depth.REST)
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
