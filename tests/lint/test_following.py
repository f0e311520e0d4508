"""What the interpreter follows, and where it stays silent."""

import pytest

BATCH = "x = next(iter(DataLoader(torch.randn(12, 7, 3), batch_size=4, shuffle=True)))\n"
MODEL = """
class Net(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.rnn = nn.GRU(3, width)

    def forward(self, x):
        return self.rnn(x)[0]  # RG101
"""


@pytest.mark.parametrize(
    "making",
    [
        "from torch.nn import GRU as G\nlayer = G(3, 8)",
        "from torch.nn import *\nlayer = GRU(3, 8)",
        "import torch.nn as N\nlayer = N.GRU(3, 8)",
        "layer = getattr(nn, 'gru'.upper())(3, 8)",
        "layer = getattr(nn, chosen())(3, 8, num_layers=2)",
        "layer = (nn.GRU if chosen() else nn.LSTM)(3, 8)",
        "layer = {'a': nn.GRU, 'b': nn.LSTM}[chosen()](3, 8)",
        "settings = dict(input_size=3, hidden_size=8)\nlayer = nn.GRU(**settings)",
        "from functools import partial\nlayer = partial(nn.GRU, 3)(8)",
        "import copy\nlayer = copy.deepcopy(nn.GRU(3, 8)).to('cuda')",
        "layer = nn.ModuleDict({'a': nn.GRU(3, 8)})['a']",
        "layer = torch.compile(nn.GRU(3, 8, batch_first=True))\nlayer.batch_first = False",
        "layers = nn.ModuleList()\nlayers.add_module('a', nn.GRU(3, 8))\nlayer = layers[0]",
        "m = nn.Sequential()\nsetattr(m, f'rnn{1}', nn.GRU(3, 8))\nlayer = m.rnn1",
        "made = {'a': nn.GRU(3, 8)}.copy()\nlayer = made.get('a', None)",
        "import collections\nlayer = collections.namedtuple('P', 'a b')(1, b=nn.GRU(3, 8)).b",
        "import typing\nclass P(typing.NamedTuple):\n    a: nn.GRU\nlayer = P(nn.GRU(3, 8)).a",
        "layer, _ = accelerator.prepare(nn.GRU(3, 8), optimizer)",
        "layer = nn.GRU(3, 8)\nif isinstance(layer, nn.LSTM) or type(layer) is nn.RNN:\n    layer = None",
        "class Mine(nn.GRU):\n    pass\nlayer = Mine(3, 8)",
        "match 'b':\n    case 'a':\n        layer = None\n    case _:\n        layer = nn.GRU(3, 8)",
    ],
)
def test_a_layer_is_followed_however_it_was_made(linter, making):
    linter.check(f"{BATCH}{making}\nlayer(x)  # RG101")


@pytest.mark.parametrize(
    "program",
    [
        "nn.GRU(3, 8, batch_first=config.batch_first)(x)",
        "nn.GRU(3, 8, **load())(x)",
        "nn.GRU(3, 8, *more())(x)",
        "nn.GRU(3, 8)(rearranged(x))",
        "if config.swap:\n    x = x.transpose(0, 1)\nnn.GRU(3, 8)(x)",
        "if config.swap:\n    x.transpose_(0, 1)\nnn.GRU(3, 8)(x)",
        "x.transpose_(0, 1)\nnn.GRU(3, 8)(x)",
        "layer = nn.GRU(3, 8)\nsetattr(layer, chosen(), True)\nlayer(x)",
        "for each in options():\n    if each:\n        break\nelse:\n    nn.GRU(3, 8)(x)",
        "if config.time_first:\n    nn.GRU(3, 8)(x)",
        "layer = nn.GRU(3, 8, batch_first=True) if config.first else nn.GRU(3, 8)\nlayer(x)",
        "layer = nn.GRU(3, 8)\nlayer.register_forward_pre_hook(swap)\nlayer(x)",
        "settings = {'batch_first': False}\nsettings.update(load())\nnn.GRU(3, 8, **settings)(x)",
        "with pytest.raises(RuntimeError):\n    nn.GRU(5, 8)(x)",
        "def run(x):\n    if config.first:\n        return 1\n    return nn.GRU(3, 8)(x)\nrun(x)",
        "for i in range(9):\n    if i == 5:\n        x = x.transpose(0, 1)\nnn.GRU(3, 8)(x)",
        "nn.GRU(3 + config.extra, 8, batch_first=True)(x)",
        "_, h = nn.GRU(3, 8, config.layers, batch_first=True)(x)\nF.mse_loss(h.view(4, -1), torch.ones(4, 8))",
        "_, s = nn.LSTM(3, 8, batch_first=True)(x)\ntry:\n    s = s.detach()\nexcept AttributeError:\n    pass",
        "lengths = []\nfill(lengths)\npack_padded_sequence(x, lengths, batch_first=True)",
        "class G(nn.GRU):\n    def forward(self, x):\n        return super().forward(x.transpose(0, 1))\nG(3, 8)(x)",
        "def swap(f):\n    return lambda x: f(x.transpose(0, 1))\n@swap\ndef run(x):\n    nn.GRU(3, 8)(x)\nrun(x)",
    ],
)
def test_what_is_unknown_or_made_right_gives_no_finding(linter, program):
    linter.check(BATCH + program)


@pytest.mark.parametrize(
    "program",
    [
        "if cuda():\n    gru(x.cuda())@\nelse:\n    gru(x)@",
        "if a():\n    gru(x)@\nelif b():\n    gru(x)@\nelse:\n    raise ValueError",
        "y = (gru(x.cuda())@\n    if cuda() else gru(x))@",
        "def run():\n    if cuda():\n        return gru(x.cuda())@\n    return gru(x)@\nrun()",
        "def run():\n    return gru(x)@\nif cuda():\n    run()\nelse:\n    run()",
        "if a():\n    gru(x)\nelif b():\n    gru(x)",
        "if a():\n    gru(x)\nelse:\n    gru(x.transpose(0, 1))",
        "if a():\n    gru(x)\nelse:\n    nn.GRU(5, 8, batch_first=True)(x)",
        "if a():\n    if b():\n        gru(x)\n    else:\n        gru(x)",
        "def run():\n    if cuda():\n        return gru(x)\n    return 1\nrun()",
        "with pytest.raises(RuntimeError):\n    gru(x) if a() else gru(x)",
        "a() and (gru(x) if b() else gru(x))",
    ],
)
def test_a_mistake_under_a_condition_counts_if_every_arm_makes_it(linter, program):
    linter.check(f"{BATCH}gru = nn.GRU(3, 8)\n" + program.replace("@", "  # RG101"))


def test_a_loss_is_judged_in_both_arms(linter):
    linter.check(f"""{BATCH}y = nn.GRU(3, 1, batch_first=True)(x)[0][:, -1]
if robust():
    F.l1_loss(y, torch.ones(4))  # RG303
else:
    F.mse_loss(y, torch.ones(4))  # RG303
""")


def test_a_condition_ends_with_its_branch_function_or_turn(linter):
    linter.check(f"""{BATCH}
def pick():
    if a():
        return 1
    return 2
for _ in range(9):
    if b():
        continue
    pick()
nn.GRU(3, 8)(x)  # RG101
""")


def test_a_loop_with_unknown_turns_still_shows_an_attached_state(linter):
    program = """
        gru, h = nn.GRU(3, 8), None
        for x in batches():
            out, h = gru(x, h){}
            out.sum().backward({})
            {}
    """
    linter.check(program.format("  # RG207", "", "pass"))
    linter.check(program.format("", "retain_graph=True", "pass"))
    linter.check(program.format("", "", "h.detach_()"))
    linter.check(program.format("", "", "if due(): h = h.detach()"))


def test_a_list_filled_in_a_long_loop_has_its_length(linter):
    program = """
        cell, h, steps = nn.GRUCell(3, 8), None, []
        for t in range(50):
            h = cell(torch.randn(4, 3), h)
            steps.append(h)
        F.mse_loss(torch.stack(steps), torch.randn({}, 4, 8)){}
    """
    linter.check(program.format(50, ""))
    linter.check(program.format(49, "  # RG303"))


@pytest.mark.parametrize(
    ("turns", "guard", "mark"),
    [
        ("enumerate(loader)", "pass", "  # RG203"),
        ("enumerate(loader)", "if len(x) < 4: continue", ""),
        ("enumerate(loader)", "if i == len(loader) - 1: break", ""),
        ("zip(range(9), loader)", "pass", ""),
        ("enumerate(itertools.islice(loader, 9))", "pass", ""),
    ],
)
def test_the_short_last_batch_counts_only_if_it_is_reached(linter, turns, guard, mark):
    linter.check(f"""
        import itertools
        gru, loader = nn.GRU(3, 8, batch_first=True), DataLoader(torch.randn(99, 7, 3), batch_size=4)
        for i, x in {turns}:
            {guard}
            gru(x, torch.zeros(1, 4, 8)){mark}
    """)


def test_an_index_into_an_unknown_batch_is_a_field_only_at_the_top(linter):
    loader = "DataLoader(load(), 4, shuffle=True)"
    linter.check(f"for batch in {loader}:\n    nn.GRU(3, 8)(batch[0])  # RG101")
    linter.check(f"for data, _ in {loader}:\n    nn.GRU(3, 8)(data[0])")


def test_numpy_dtypes(linter):
    program = "a = {}\nnn.GRU(1, 8)(torch.from_numpy(a).view(-1, 1, 1)){}"
    linter.check(program.format("np.sin(np.linspace(0, 1, 9))", "  # RG206"))
    linter.check(program.format("np.sin(np.linspace(0, 1, 9, dtype=np.float32))", ""))
    linter.check(program.format("np.zeros(9, np.float32)\na += np.random.randn(9)", ""))
    linter.check("nn.GRU(1, 8).double()(torch.from_numpy(np.zeros((9, 1, 1))))")


@pytest.mark.parametrize("change", ["a.resize((9, 1))", "a.shape = (9, 1)", "a.resize(wanted)"])
def test_an_array_is_reshaped_in_place(linter, change):
    linter.check(f"a = np.ones(9)\n{change}\nnn.RNN(1, 8, batch_first=True)(torch.Tensor(a).unsqueeze(0))")


def test_a_loader_of_unknown_data_still_has_its_batch_first(linter):
    program = """
        embed, gru = nn.Embedding(9, 3), nn.GRU(3, 8)
        for tokens, labels in DataLoader(load(), batch_size=args.size, shuffle=True{}):
            gru(embed(tokens.to(device))){}
    """
    linter.check(program.format("", "  # RG101"))
    linter.check(program.format(", collate_fn=imported", ""))


def test_data_is_followed_through_a_split_and_a_subset(linter):
    linter.check("""
        from sklearn.model_selection import train_test_split
        train, _ = train_test_split(np.zeros((90, 7, 3), np.float32))
        for (x,) in DataLoader(torch.utils.data.Subset(TensorDataset(torch.tensor(train)), [1, 2]), 2):
            nn.GRU(5, 8, batch_first=True)(x)  # RG104
    """)


def test_the_inputs_of_a_guard_are_declared(linter):
    linter.check("gru = rnnguard.guard(nn.GRU(3, 8), inputs='batch time feature')\ngru(torch.ones(4, 7, 3))  # RG101")


def test_a_lightning_trainer_feeds_training_step(linter):
    linter.check(
        MODEL
        + """
    def training_step(self, batch, index):
        return self(batch).sum()

Trainer().fit(Net(), DataLoader(torch.randn(12, 7, 3), batch_size=4, shuffle=True))
"""
    )


@pytest.mark.parametrize(
    ("model", "statement", "name"),
    [
        ("model.py", "from model import Net", "Net"),
        ("model.py", "from model import *", "Net"),
        ("model.py", "import model as m", "m.Net"),
        ("nets/model.py", "from nets.model import (\n    Net as N,  # ours\n)", "N"),
        ("nets/model.py", "from nets import model", "model.Net"),
        ("nets/model.py", "import nets.model", "nets.model.Net"),
        ("src/pkg/model.py", "from pkg import Net", "Net"),
    ],
)
def test_a_model_is_followed_into_another_file(linter, model, statement, name):
    files = {model: MODEL, "train.py": f"{statement}\n{BATCH}{name}()(x)"}
    linter.check(files | ({"src/pkg/__init__.py": "from .model import Net"} if "pkg" in model else {}))


def test_the_loader_the_loop_and_the_model_may_each_have_a_file(linter):
    linter.check(
        {
            "model.py": MODEL,
            "config.py": "SIZE = 4",
            "data.py": "from config import SIZE\ndef load():\n    return DataLoader(read(), SIZE, True)",
            "engine.py": "def train(model, loader):\n    for x, y in loader:\n        model(x)",
            "main.py": "import data, engine, model\nengine.train(model.Net(), data.load())",
        }
    )


def test_files_that_import_each_other_end(linter):
    linter.check({"a.py": "from b import *\nfrom b import c\nnn.GRU(c, d)", "b.py": "from a import *\nfrom a import c"})


ALONE = """
class Net(nn.Module):
    def __init__(self, features, hidden, layers):
        super().__init__()
        self.hidden, self.layers = hidden, layers
        self.rnn = nn.GRU(features, hidden, layers, {settings})
        self.head = nn.Linear(hidden, 1)

    def forward(self, {parameter}):
        {body}
"""


@pytest.mark.parametrize(
    ("settings", "parameter", "body"),
    [
        ("", "x: Float[Tensor, 'batch time feature']", "return self.rnn(x)  # RG101"),
        ("", "x", "B, T, C = x.shape; return self.rnn(x)  # RG101"),
        ("", "x", "out, _ = self.rnn(x)  # RG101\nreturn self.head(out[:, -1])"),
        ("", "x", "return self.rnn(x, torch.zeros(self.layers, x.size(0), self.hidden))  # RG101"),
        ("batch_first=True", "x", "out, _ = self.rnn(x)\nreturn self.head(out[-1])  # RG103"),
        ("batch_first=True", "x", "return self.rnn(x, torch.zeros(x.size(0), self.layers, self.hidden))  # RG201"),
        ("bidirectional=True", "x", "return self.rnn(x, torch.zeros(self.layers, x.size(1), self.hidden))  # RG202"),
        ("", "x", "return self.rnn(x.view(x.size(1), x.size(0), -1))[0][-1]  # RG102"),
        ("", "x", "return self.head(self.rnn(x)[0][-1])"),
        ("", "x", "return self.rnn(x, torch.zeros(self.layers, self.hidden))"),
        ("", "x", "return self.head(self.rnn(x)[0].view(x.size(1), -1))"),
        ("", "x, state", "return self.rnn(x, state)"),
        ("batch_first=True", "x", "return self.head(self.rnn(x)[0][:, -1])"),
        ("batch_first=FIRST", "x", "n = x.size(0) if FIRST else x.size(1)\nreturn self.rnn(x)[0][:, -1]"),
    ],
)
def test_a_class_with_no_caller(linter, settings, parameter, body):
    linter.check(ALONE.format(settings=settings, parameter=parameter, body=body.replace("\n", "\n        ")))


def test_a_class_is_judged_with_its_callers_settings_and_not_its_defaults(linter):
    linter.check("""
        class Net(nn.Module):
            def __init__(self, first=False):
                self.rnn = nn.GRU(3, 8, batch_first=first)

            def forward(self, x):
                return self.rnn(x)[0][:, -1]

        hand_over(Net(first=True))
    """)


def test_the_branch_for_a_bidirectional_layer_is_judged_too(linter):
    linter.check("""
        class Net(nn.Module):
            def __init__(self, hidden, bidirectional=False):
                self.both, self.hidden, self.bidirectional = 1 + bidirectional, hidden, bidirectional
                self.rnn = nn.GRU(3, hidden, batch_first=True, bidirectional=bidirectional)

            def forward(self, x):
                _, h = self.rnn(x)
                if self.bidirectional:
                    return h.view(x.size(0), self.both * self.hidden)  # RG102
                return h[0]
    """)


def test_the_users_code_is_not_run(linter, tmp_path):
    witness = tmp_path / "witness"
    linter.check(f"open({str(witness)!r}, 'w')\nexec(\"open({str(witness)!r}, 'w')\")\nnn.GRU(3, 8)")
    assert not witness.exists()
