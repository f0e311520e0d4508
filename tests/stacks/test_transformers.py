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
