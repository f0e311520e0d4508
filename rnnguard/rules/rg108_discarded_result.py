"""The result of `masked_fill`, `transpose` or another operation that is not in place is thrown away.

## Why it hurts

Such an operation returns a new tensor and leaves its input as it was. On a line of its own it does nothing, and raises
nothing: the mask hides no step, the axes stay where they were, the gradient is not clipped.

## Wrong

```python
scores, later = torch.randn(4, 7, 7), torch.ones(7, 7).triu(1).bool()
scores.masked_fill(later, -torch.inf)
weights = scores.softmax(-1)
```

## Right

```python
scores, later = torch.randn(4, 7, 7), torch.ones(7, 7).triu(1).bool()
scores = scores.masked_fill(later, -torch.inf)
weights = scores.softmax(-1)
```

## Limits

The unchanged tensor must be used afterwards. A call is taken to be meant in a `test_` function, directly inside `try`,
in a `with` block such as `pytest.raises` or a profiler, beside a timer, in a loop that only repeats it, and where it is
made again and kept. So is the last line of a notebook's cell, and a line at the top level of a script that an empty
line or a comment follows, since exported cells look like that. Calls of modules, casts and moves to a device are not
reported, and a state that stays attached is left to RG207.
"""

import ast

from rnnguard.algebra.events import ResultDiscarded
from rnnguard.algebra.origins import ResultOf
from rnnguard.algebra.patterns.discarding import Effect
from rnnguard.algebra.sizes import all_equal
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule

# What follows was written for other axes or a masked tensor, so this can show as any other rule's finding.
RULE = Rule("RG108", "discarded-result", __doc__, Mistake.SHAPE, symptom_of=())


@RULE.on(ResultDiscarded, Depth.FORM, independent=True)
def check(event: ResultDiscarded) -> Diagnosis | None:
    discard, before, after = event.discard, event.input, event.result
    is_whole = discard.call is discard.statement.value
    if discard.effect is Effect.SIZES and is_whole and before and after and all_equal(before.shape, after.shape):
        return None  # it changes nothing either way, and may be there to check the sizes
    if discard.name == "detach" and (not before or before.origin is ResultOf.FINAL_STATE):
        return None  # RG207 says more of a state
    subject = ast.unparse(discard.subject)
    return Diagnosis(
        event.site,
        f"the result of `{discard.name}` is thrown away",
        f"leaves `{subject}` as it was",
        (f"`{discard.name}` returns a new tensor, and does not work in place",),
        f"keep the result, as in `{subject} = ...`, or remove the line",
        "warning",
    )
