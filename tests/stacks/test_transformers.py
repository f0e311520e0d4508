"""Experiments inside Hugging Face models, which are tiny and have random weights."""

import pytest
import torch

import rnnguard

hf = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}


@pytest.fixture
def ids():
    torch.manual_seed(0)
    return torch.randint(3, 50, (4, 12)) * (torch.arange(12) < torch.tensor([[12], [4], [7], [9]]))


@pytest.mark.parametrize("has_mask", [True, False])
def test_a_forgotten_attention_mask_is_a_finding_in_the_users_words(ids, has_mask):
    model = hf.BertForSequenceClassification(hf.BertConfig(**SIZES))
    with rnnguard.watch() as report:
        model(ids, attention_mask=ids != 0 if has_mask else None, labels=torch.tensor([0, 1, 1, 0])).loss.backward()
    said = [(each.path, each.message.partition(",")[0]) for each in report.findings]
    assert said == [(__file__, "`BertForSequenceClassification` is called without `attention_mask`")] * (not has_mask)


def test_the_last_logits_of_prompts_that_are_padded_on_the_right(ids):
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES, pad_token_id=0)).eval()
    with rnnguard.watch() as report, torch.no_grad():
        model(ids, attention_mask=ids != 0).logits[:, -1].argmax(-1)
    assert [(each.code, each.path) for each in report.findings] == [("RG601", __file__)]


def test_a_leak_behind_a_norm_that_is_written_out():
    torch.manual_seed(0)
    model, text = hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES)), torch.randint(50, (4, 12))
    with rnnguard.watch() as report:
        model(text, attention_mask=torch.zeros(4, 1, 12, 12), labels=text).loss.backward()
    assert [each.code for each in report.findings] == ["RG401"]


TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GENERATORS = {
    "GPT2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=16, n_layer=2, n_head=2, **TOKENS)),
    "Llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES | TOKENS)),
    "T5": lambda: hf.T5ForConditionalGeneration(
        hf.T5Config(d_model=16, d_kv=4, d_ff=24, num_layers=1, num_heads=4, decoder_start_token_id=0, **TOKENS)
    ),
    "Mamba": lambda: hf.MambaForCausalLM(
        hf.MambaConfig(hidden_size=16, state_size=4, num_hidden_layers=1, initializer_range=0.5, **TOKENS)
    ),
}


def spoil_the_cache(monkeypatch):
    """The cached values get out of step with their keys, and a recurrent state is stored the wrong way round."""
    layer, recurrent = hf.cache_utils.DynamicLayer, hf.cache_utils.LinearAttentionLayer
    update, store = layer.update, recurrent.update_recurrent_state

    def flipping(self, keys, *args, **kwargs):
        cached, values = update(self, keys, *args, **kwargs)
        return cached, values.flip(2) if keys.shape[2] == 1 else values

    monkeypatch.setattr(layer, "update", flipping)
    monkeypatch.setattr(recurrent, "update_recurrent_state", lambda self, x, *a, **k: store(self, x.flip(-1), *a, **k))


def leave_the_cache_behind(monkeypatch):
    monkeypatch.setattr(hf.cache_utils.Cache, "reorder_cache", lambda *_: None)


@pytest.mark.parametrize(
    ("beams", "plant", "code"),
    [(1, None, None), (3, None, None), (1, spoil_the_cache, "RG701"), (3, leave_the_cache_behind, "RG604")],
)
@pytest.mark.parametrize("name", GENERATORS)
def test_generate_is_checked_against_training(monkeypatch, name, beams, plant, code):
    torch.manual_seed(0)
    model, text, prompts = GENERATORS[name](), torch.randint(3, 50, (5, 14)), torch.randint(3, 50, (3, 6))
    if plant:
        plant(monkeypatch)
    with rnnguard.watch() as report:
        model(text, labels=text[:, :11].contiguous() if name == "T5" else text).loss.backward()
        model.eval().generate(prompts, max_new_tokens=8, min_new_tokens=8, num_beams=beams)
    assert [each.code for each in report.findings] == [code] * bool(plant)
    assert [each.result for each in report.coverage.checks if each.name == "stepwise"] == [
        "broken" if plant else "held"
    ]
