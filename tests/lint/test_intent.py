"""What shows a model's intent where no data is in sight: comments, masks, settings and other libraries' conventions."""

import pytest


def model(building, forward, parameters="", more=""):
    lines = "\n".join(f"        {line}" for line in forward.split("\n"))
    head = f"class Net(nn.Module):\n    def __init__(self{parameters}):\n        super().__init__()\n"
    return f"{head}        {building}\n    def forward(self, x):\n{lines}\n{more}"


TIME_FIRST, BATCH_FIRST = "self.rnn = nn.GRU(3, 8)", "self.rnn = nn.GRU(3, 8, batch_first=True)"
SHUFFLED = "Net()(next(iter(DataLoader(torch.randn(12, 7, 3), batch_size=4, shuffle=True))))"
IN_ORDER = SHUFFLED.replace(", shuffle=True", "")
COMMENTS = {
    "alone, it gives advice": (TIME_FIRST, "# x: (batch, seq_len, 3)\nreturn self.rnn(x)[0]  # advice: RG101", ""),
    "a docstring": (TIME_FIRST, '"""x: [B, T, C]"""\nreturn self.rnn(x)[0]  # advice: RG101', ""),
    "it agrees": (BATCH_FIRST, "# x: (batch, seq_len, 3)\nreturn self.rnn(x)[0]", ""),
    "it depends on a setting": (TIME_FIRST, "# x: (batch, seq_len, 3) if batch_first\nreturn self.rnn(x)[0]", ""),
    "a stale one": (BATCH_FIRST, "# x: (seq_len, batch, 3)\nreturn self.rnn(x)[0]", SHUFFLED),
    "with a weak sign": (TIME_FIRST, "# x: (batch, seq_len, 3)\nreturn self.rnn(x)[0]  # RG101", IN_ORDER),
    "the weak sign alone": (TIME_FIRST, "return self.rnn(x)[0]", IN_ORDER),
}


@pytest.mark.parametrize("name", COMMENTS)
def test_comments(linter, name):
    building, forward, more = COMMENTS[name]
    linter.check(model(building, forward, more=more), with_advice=True)


def test_a_comment_on_a_layers_result_gives_advice(linter):
    source = model(TIME_FIRST, "out, _ = self.rnn(x)  # (batch, seq_len, hidden)\nreturn out")
    results = linter.results(linter.prelude + source)
    assert not results.findings and [each.code for each in results.advice] == ["RG101"]


@pytest.mark.parametrize(("at", "mark"), [(0, ""), (1, "  # RG101")])
def test_a_causal_mask_shows_which_axis_is_time(linter, at, mark):
    mask = f"mask = nn.Transformer.generate_square_subsequent_mask(x.size({at}))"
    linter.check(model("self.layer = nn.TransformerEncoderLayer(8, 2)", f"{mask}\nreturn self.layer(x, mask){mark}"))


@pytest.mark.parametrize(
    ("copies", "mark"), [("repeat_interleave(self.heads, 0)", ""), ("repeat(self.heads, 1, 1)", "  # advice: RG605")]
)
def test_a_mask_for_each_sample_is_copied_for_the_heads(linter, copies, mark):
    building = "self.heads, self.layer = heads, nn.MultiheadAttention(8, heads, batch_first=True)"
    forward = f"mask = (x @ x.transpose(1, 2) > 0).{copies}\nreturn self.layer(x, x, x, attn_mask=mask)[0]{mark}"
    linter.check(model(building, forward, ", heads"), with_advice=True)


JOINED = "batch_size = x.size(0)\n_, h = self.rnn(x)\nreturn self.head(h.{})"
HEAD = "; self.head = nn.Linear(width, 2)"


def test_an_unknown_direction_is_tried_both_ways(linter):
    building = "self.rnn = nn.GRU(3, 8, batch_first=True, bidirectional=both)" + HEAD
    linter.check(model(building, JOINED.format("transpose(0, 1).reshape(batch_size, -1)"), ", both, width"))
    (found,) = linter.check(
        model(building, JOINED.format("view(batch_size, -1)") + "  # RG102", ", both, width")
    ).findings
    assert "this happens when `both` is `True`" in found.notes


def test_an_unknown_number_of_layers_gives_advice(linter):
    building = "self.rnn = nn.GRU(3, 8, layers, batch_first=True)" + HEAD
    source = model(building, JOINED.format("view(batch_size, -1)") + "  # advice: RG102", ", layers, width")
    assert "this happens when `layers` is over 1" in linter.check(source, with_advice=True).advice[0].notes


@pytest.mark.parametrize("index", ["[-1]", "[:, -1]"])
def test_an_unknown_layout_is_the_one_that_makes_no_mistake(linter, index):
    building = "self.rnn = nn.GRU(3, 8, batch_first=first)"
    linter.check(model(building, f"return self.rnn(x)[0]{index}", ", first"), with_advice=True)


def test_a_branch_that_a_setting_picks_is_checked(linter):
    forward = "B, T, C = x.shape\nif self.config.turns:\n    return self.rnn(x.transpose(0, 1))[0]  # RG101\nreturn x"
    linter.check(model(BATCH_FIRST + "; self.config = config", forward, ", config"))


@pytest.mark.parametrize(("name", "mark"), [("activation", "  # RG101"), ("rearranged", "")])
def test_an_activation_that_is_out_of_sight_keeps_the_axes(linter, name, mark):
    linter.check(
        model(f"{TIME_FIRST}; self.{name} = chosen()", f"return self.rnn(self.{name}(x))[0]{mark}", more=SHUFFLED)
    )


def test_a_softmax_before_the_loss_needs_no_axes(linter):
    forward = "return self.head(pooled(self.rnn(x))).softmax(-1)  # RG304"
    building = BATCH_FIRST + "; self.head = nn.Linear(8, 2)"
    linter.check(model(building, forward, more="F.cross_entropy(Net()(load()), labels()).backward()"))


def test_a_models_own_loss_is_given_its_result(linter):
    forward = "B, T, C = x.shape\nreturn self.head(self.rnn(x)[0])"
    loss = "    def loss(self, pred, target):\n        # target: (batch, time)\n"
    loss += "        return F.cross_entropy({}, target){}"
    building = BATCH_FIRST + "; self.head = nn.Linear(8, 20)"
    linter.check(model(building, forward, more=loss.format("pred.transpose(1, 2)", "")))
    soft = loss.format("pred", "  # RG301").replace("pred, target)  #", "pred, F.one_hot(target, 20).float())  #")
    linter.check(model(building, forward, more=soft))


def test_a_result_that_goes_out_of_sight_is_judged_before_it_does(linter):
    building = "self.rnn = nn.GRU(3, 8, batch_first=True, bidirectional=True)"
    linter.check(
        model(building, "last = self.rnn(x)[0][:, -1]  # advice: RG402\nreturn project(last)"), with_advice=True
    )


@pytest.mark.parametrize(("setting", "mark"), [(", batch_first=True", ""), ("", "  # advice: RG101")])
def test_an_image_model_keeps_the_batch_first(linter, setting, mark):
    building = f"self.rnn, self.cnn = nn.GRU(512, 8{setting}), nn.Sequential(*list(resnet18().children())[:-2])"
    forward = f"rows = self.cnn(x).permute(0, 2, 3, 1).flatten(1, 2)\nreturn self.rnn(rows)[1]{mark}"
    source = "from torchvision.models import resnet18\n" + model(building, forward)
    results = linter.results(linter.prelude + source)
    assert [each.code for each in (*results.findings, *results.advice)] == ["RG101"] * bool(mark)


def test_a_subclass_of_a_transformer_layer_has_its_parts(linter):
    linter.check("""
    class Layer(nn.TransformerEncoderLayer):
        def forward(self, x):
            return self.norm1(x + self.self_attn(x, x, x)[0])  # RG101

    Layer(8, 2)(next(iter(DataLoader(torch.randn(12, 7, 8), batch_size=4, shuffle=True))))
    """)


TRAINED = """
from transformers import AutoModelForCausalLM, Trainer

class Texts(Dataset):
    def __getitem__(self, index):
        row = self.rows[index]
        ids = torch.LongTensor(row[:-1])
        labels = torch.LongTensor({labels}
        return {{"input_ids": ids, "labels": labels}}

class Own(nn.Module):
    def forward(self, input_ids, labels):
        return F.cross_entropy(scores_of(input_ids), labels{cut}.reshape(-1))

Trainer(model={model}, train_dataset=Texts()).train()
"""


@pytest.mark.parametrize(
    ("model", "cut", "labels"),
    [
        ("AutoModelForCausalLM.from_pretrained('gpt2')", "", "row[:-1])"),
        ("AutoModelForCausalLM.from_pretrained('gpt2')", "", "row[1:])  # RG403"),
        ("Own()", "", "row[1:])"),
        ("Own()", "[..., 1:]", "row[:-1])"),
        ("Own()", "[..., 1:]", "row[1:])  # RG403"),
    ],
)
def test_labels_are_shifted_once(linter, model, cut, labels):
    linter.check(TRAINED.format(model=model, cut=cut, labels=labels))


@pytest.mark.parametrize(("masking", "mark"), [("", "  # advice: RG602"), (" * mask.unsqueeze(2)", "")])
def test_a_factor_that_is_the_same_at_every_step_is_no_mask(linter, masking, mark):
    source = f"""
    rnn, score, query, mask = nn.GRU(3, 8), nn.Linear(8, 1), torch.randn(4, 1, 8), torch.randn(4, 7)
    packed = pack_padded_sequence(torch.randn(4, 7, 3), torch.tensor([7, 5, 3, 2]), batch_first=True)
    out, _ = pad_packed_sequence(rnn(packed)[0], batch_first=True)
    weights = score(query * out).softmax(1){mark}
    F.mse_loss((weights{masking} * out).sum(1), torch.randn(4, 8)).backward()
    """
    linter.check(source, with_advice=True)


def test_a_module_is_followed_through_a_file_that_names_no_layer(linter):
    block = "from norm import Norm\nclass Block(nn.Module):\n    def forward(self, x):\n        return Norm()(x)"
    norm = "class Norm(nn.Module):\n    def forward(self, x):\n        return x - x.mean(-1, keepdim=True)"
    main = "from block import Block\n" + model(TIME_FIRST, "return self.rnn(Block()(x))[0]  # RG101", more=SHUFFLED)
    linter.check({"main.py": main, "block.py": block, "norm.py": norm})


def test_the_functions_of_torchvision_may_work_in_place(linter):
    source = "import torch\n{}\ndef run(x):\n    F.normalize(x, 1)\n    return x\n"
    assert [each.code for each in linter.findings(source.format("import torch.nn.functional as F"))] == ["RG108"]
    assert not linter.findings(source.format("from torchvision.transforms import functional as F"))


def test_a_classifier_on_a_text_encoder_is_followed(linter):
    building = "self.bert, self.head = BertModel.from_pretrained('name'), nn.Linear(768, 2)"
    forward = "return self.head(self.bert(x).last_hidden_state[:, 0]).softmax(1)  # RG304"
    source = "from transformers import BertModel\n" + model(building, forward, more="F.cross_entropy(Net()(ids()), y)")
    assert [each.code for each in linter.findings("import torch.nn as nn, torch.nn.functional as F\n" + source)] == [
        "RG304"
    ]


def test_the_size_of_a_vocabulary_is_no_length(linter):
    building = f"{BATCH_FIRST}; self.head, self.word_size = nn.Linear(8, words), size"
    linter.check(model(building, "return self.head(self.rnn(x)[0])[0].view(-1, self.word_size)", ", words, size"))


def test_a_cell_gives_no_pair_whatever_a_comment_says_of_its_input(linter):
    linter.check(model("self.cell = nn.GRUCell(3, 8)", "# x: (time, batch, 3)\nreturn self.cell(x.data[:4]).size(0)"))


def test_names_come_through_star_imports(linter):
    files = {"first.py": "import torch.nn as nn", "second.py": "from first import *"}
    files["main.py"] = "from second import *\nimport torch\nnn.GRU(3, 8)(torch.randn(4, 7, 5))"
    assert [each.code for each in linter.findings(files)] == ["RG104"]
