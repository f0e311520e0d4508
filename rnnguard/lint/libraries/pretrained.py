"""Modules of other libraries whose layout is fixed: the tokenizers and encoders of transformers, and torchcrf."""

from rnnguard.algebra.axes import assert_role, claimed, fresh, peers_of, sole
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.marks import Tokens
from rnnguard.algebra.values import Value, derive
from rnnguard.lint.core.library import construct, models
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.objects import Instance, Items, LibraryObject, Obj, Unknown, truth, with_fields
from rnnguard.lint.core.symbols import new_dim, new_symbol
from rnnguard.lint.libraries import losses
from rnnguard.lint.project.layer_names import FAMILIES, TEXT_ENCODERS

_TOKENIZERS = [f"{family}Tokenizer{speed}" for family in FAMILIES for speed in ("", "Fast")]


@models(" ".join(f"transformers.{name}" for name in _TOKENIZERS), "from_pretrained")
def _tokenizer(machine: Machine, call: Call, name: str) -> Obj:
    return Instance(None, dict.fromkeys(("__call__", "batch_encode_plus"), Method(_tokenize)))


def _tokenize(machine: Machine, call: Call) -> Obj:
    batch, texts = machine.unknown(call.node), call.get(0, "text")
    if isinstance(batch, Unknown) and call.get(None, "return_tensors") == "pt" and not machine.is_conditional:
        count = texts.length if isinstance(texts, Items) else new_symbol()
        (batch.rows,) = claimed(count, Claim(Role.BATCH, Kind.TOKENIZER, machine.site(call.node), detail="sequences"))
    return batch


@models("transformers pytorch_transformers", " ".join(TEXT_ENCODERS))
@models(" ".join(f"transformers.{name}" for name in TEXT_ENCODERS), "from_pretrained")
def _encoder(machine: Machine, call: Call, name: str) -> Obj:
    machine.layer_events += 1
    return LibraryObject("TextEncoder", {}, machine.site(call.node))


def _encode(machine: Machine, module: LibraryObject, call: Call) -> Obj:
    if not call.args and "input_ids" not in call.kwargs:
        return machine.unknown(call.node)  # it may be given images or sound
    ids, site = call.get(0, "input_ids"), machine.site(call.node)
    machine.layer_events, machine.needs_ranks = machine.layer_events + 1, True
    machine.need_rank(ids, 2, certain=False)
    if isinstance(ids, Value) and ids.rank != 2:
        return machine.unknown(call.node, ids)
    rows = (ids.rows,) if isinstance(ids, Unknown) and ids.rows else new_dim()
    dims = ids.dims if isinstance(ids, Value) else (rows, new_dim())
    if (axis := sole(dims[0])) and not axis.used_as and not machine.is_conditional:
        assert_role(axis, Claim(Role.BATCH, Kind.LIBRARY, site, peers_of(dims), "text encoder"))
    states = derive((*dims, fresh(new_symbol("hidden"), Role.FEATURE)), ids).marked(Tokens(site))
    return with_fields(("last_hidden_state", "pooler_output"), (states, machine.unknown(call.node)))


@models("torchcrf", "CRF")
def _crf(machine: Machine, call: Call, kind: str) -> Obj:
    return construct(machine, call, kind, {"num_tags": ..., "batch_first": False})


def _score_tags(machine: Machine, module: LibraryObject, call: Call) -> Obj:
    """`batch_first=True` is a choice, and so evidence. Leaving it out is as likely to be the mistake."""
    scores, site = call.get(0, "emissions"), machine.site(call.node)
    machine.need_rank(scores, 3, certain=True)
    machine.losses += 1
    if isinstance(scores, Value) and scores.rank == 3 and not machine.is_conditional:
        if truth(module.attributes["batch_first"]) and (axis := sole(scores.dims[0])):
            assert_role(axis, Claim(Role.BATCH, Kind.LIBRARY, site, peers_of(scores.dims), "CRF"))
        losses.suppose(machine, scores, site)
    return machine.unknown(call.node, scores)


FORWARDS = {"TextEncoder": _encode, "CRF": _score_tags}
