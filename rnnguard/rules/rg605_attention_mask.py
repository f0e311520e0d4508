"""A mask is given, and does not hide what it is there to hide.

## Why it hurts

Attention then looks at the padding, or at nothing else. The conventions differ, so this is easily done: `True` hides a
step in `key_padding_mask` and `masked_fill`, and shows it in `scaled_dot_product_attention`. A mask of numbers is added
to the scores, so its ones and zeros hide nothing, and a score of 0 still gets weight.

## Wrong

```python
tokens = pad_sequence([torch.randint(1, 20, (n,)) for n in (9, 3, 5, 2)], batch_first=True)
embed, score, head = nn.Embedding(20, 8, padding_idx=0), nn.Linear(8, 1), nn.Linear(8, 2)
x = embed(tokens)
weights = score(x).squeeze(2).masked_fill(tokens != 0, -1e9).softmax(1)
F.cross_entropy(head((weights.unsqueeze(2) * x).sum(1)), torch.tensor([0, 1, 1, 0])).backward()
```

## Right

```python
tokens = pad_sequence([torch.randint(1, 20, (n,)) for n in (9, 3, 5, 2)], batch_first=True)
embed, score, head = nn.Embedding(20, 8, padding_idx=0), nn.Linear(8, 1), nn.Linear(8, 2)
x = embed(tokens)
weights = score(x).squeeze(2).masked_fill(tokens == 0, -1e9).softmax(1)
F.cross_entropy(head((weights.unsqueeze(2) * x).sum(1)), torch.tensor([0, 1, 1, 0])).backward()
```

## Limits

The mask must mark the batch's padding, or all but the padding, and be given to an attention call or applied to the
scores of a softmax. Attention with no such mask is RG602, unless a library's model that takes an `attention_mask` was
called without one. A causal mask that fails is RG401. A mask of the wrong shape, or
one that is transposed, is found in `nn.MultiheadAttention` and the Transformer layers.
"""

from rnnguard.algebra.experiments import Action, PaddingFault, PaddingReached
from rnnguard.rules.paddings import padding_notes
from rnnguard.rules.registry import Depth, Diagnosis, Rule

RULE = Rule("RG605", "attention-mask", __doc__)

_BY_HAND = 'fill the padded keys, and only those, before the softmax: `scores.masked_fill(is_padding, float("-inf"))`'
_IN_A_CALL = (
    "pass a boolean mask: `True` hides a key in `nn.MultiheadAttention` and the Transformer layers, and shows it in "
    "`scaled_dot_product_attention`; for one mask for each head, use `repeat_interleave`"
)


@RULE.on(PaddingReached, Depth.REST)
def forgotten(event: PaddingReached) -> Diagnosis | None:
    if event.fault is not PaddingFault.MASK_MISSING:
        return None
    message = f"`{event.lacks_mask}` is called without `attention_mask`, so its attention reads the padding"
    help = "pass the tokenizer's `attention_mask`, or `attention_mask=input_ids != pad_token_id`"
    return Diagnosis(event.site, message, "has no `attention_mask`", padding_notes(event), help, "warning")


@RULE.on(PaddingReached, Depth.REST)
def shown(event: PaddingReached) -> Diagnosis | None:
    if event.fault not in (PaddingFault.MASK_FAILS, PaddingFault.MASK_HIDES_CONTENT):
        return None
    is_call = event.culprit.action is Action.ATTENTION
    subject = f"the mask given to `{event.culprit.name}`" if is_call else "this mask"
    fault = "does not hide" if event.fault is PaddingFault.MASK_FAILS else "hides the content, and not"
    help = _IN_A_CALL if is_call else _BY_HAND
    label = "attention sees the padding"
    return Diagnosis(event.site, f"{subject} {fault} the padding", label, padding_notes(event), help, "warning")
