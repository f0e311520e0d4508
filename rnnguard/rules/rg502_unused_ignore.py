"""An ignore comment silences nothing.

## Why it hurts

The mistake that the comment was written for is gone. If it comes back, the comment will hide it.

## Wrong

```python
batch_size, seq_len = 4, 7
gru = nn.GRU(8, 16, batch_first=True)
out, _ = gru(torch.randn(batch_size, seq_len, 8))  # rnnguard: ignore[RG101]
```

## Right

```python
batch_size, seq_len = 4, 7
gru = nn.GRU(8, 16, batch_first=True)
out, _ = gru(torch.randn(batch_size, seq_len, 8))
```

## Limits

Only `lint` reports this, because one run does not show what other scripts need. It speaks only where the source
settles the matter: for RG101, RG104, RG201, RG202 and RG205 at a recurrent layer whose layout it knows, and for RG301
at a loss. It says nothing of a rule that is off, a comment that names no rule, a line under an open condition or
behind another mistake, or a program that it read only in part. Lint the whole project before you remove a comment,
since a file that was left out may need it.
"""

from rnnguard.algebra.events import IgnoreUnused
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

RULE = Rule("RG502", "unused-ignore", __doc__, Mistake.SETTINGS, is_advice=True, symptom_of=(), needs_lint=True)


@RULE.on(IgnoreUnused, Depth.REST)
def check(event: IgnoreUnused) -> Diagnosis:
    return Diagnosis(
        event.site,
        f"this comment ignores `{event.name}`, which finds nothing here",
        help=f"remove `{event.name}` from the comment, or the whole comment if it names nothing else",
    )
