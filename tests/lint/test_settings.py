"""Options and config values, and the models that only some of them lead to."""

import pytest

from tests.lint.test_following import BATCH, MODEL

PARSER = "import argparse\nparser = argparse.ArgumentParser()\n"
USE = "nn.GRU(parser.parse_args().width, 8)(torch.zeros(7, 4, 5))"
KIND = PARSER + "parser.add_argument('--kind', default='mlp')\nargs = parser.parse_args()\n"


@pytest.mark.parametrize(
    "making",
    [
        "parser.add_argument('--width', default=3)\nargs = argparse.ArgumentParser(parents=[parser]).parse_args()",
        "parser.add_argument('--width', default='3', type=int)\nargs = parser.parse_args()",
        "parser.add_subparsers().add_parser('train').add_argument('--width', default=3)\nargs = parser.parse_args()",
        "import configargparse\np = configargparse.ArgParser()\np.add('--width', default=3)\nargs = p.parse_args()",
        "from dataclasses import dataclass, field, asdict\n@dataclass\nclass C:\n    width: int = field(default=3)\n"
        "args = argparse.Namespace(**asdict(C()))",
        "args = argparse.Namespace(width=list(map(abs, [-3]))[0] if 0 < 1 < 2 else 5)",
    ],
)
def test_a_default_is_found_wherever_it_was_given(linter, making):
    linter.check(f"{PARSER}{making}\nnn.GRU(args.width, 8)(torch.zeros(7, 4, 5))  # RG104")


def test_commands_that_disagree_on_a_default_leave_it_unknown(linter):
    commands = "".join(f"commands.add_parser('{n}').add_argument('--width', default={n})\n" for n in (5, 3))
    linter.check(f"{PARSER}commands = parser.add_subparsers()\n{commands}{USE}")


@pytest.mark.parametrize(
    "picking",
    [
        "model = Net() if load()['kind'] == 'gru' else nn.Linear(3, 2)",
        "model = nn.Linear(3, 2) if config.get('kind').lower() in ('mlp', 'linear') else Net()",
        "model = nn.Linear(3, 2) if is_small() else Net()",
        KIND + "model = {'mlp': nn.Identity, 'gru': Net}[args.kind]()",
        KIND + "def make(name):\n    if name == 'mlp':\n        return nn.Identity()\n"
        "    elif name == 'gru' and config.deep:\n        return Net()\nmodel = make(args.kind)",
        PARSER + "parser.add_argument('--mlp', action='store_false')\n"
        "model = Net() if not parser.parse_args().mlp else nn.Identity()",
    ],
)
def test_a_model_that_a_setting_picks_is_given_the_programs_data(linter, picking):
    linter.check(f"{BATCH}{MODEL}{picking}\nmodel(x)")


def test_a_model_is_picked_from_a_module_by_name(linter):
    linter.check({"nets.py": MODEL, "train.py": f"import nets\n{BATCH}getattr(nets, config.kind)()(x)"})


def test_training_that_an_option_switches_on_is_followed(linter):
    linter.check(f"{BATCH}{MODEL}{KIND}model = Net()\nif args.kind == 'train':\n    model(x)")


def test_a_layer_that_an_option_switches_on_is_judged_by_its_layout_alone(linter):
    program = f"""{BATCH}{KIND}
class Net(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.args = args
        self.encode = nn.GRU(WIDTH, 8) if args.kind == "gru" else nn.Linear(3, 8)

    def forward(self, x):
        return self.encode(x)[0] if self.args.kind == "gru" else self.encode(x)  # RG101

Net(args)(x)
"""
    linter.check(program.replace("WIDTH", "3"))
    results = linter.results(linter.prelude + program.replace("WIDTH, 8", "5, 8, batch_first=True"))
    assert not results.findings and any("sizes were not checked" in each.reason for each in results.coverage.skipped)


@pytest.mark.parametrize(
    "program",
    [
        KIND + "name = args.kind\nmodel = Net() if name == 'gru' else nn.Identity()\n"
        "model(x.transpose(0, 1) if args.kind == 'gru' else x)",
        "model = Net() if config.recurrent else nn.Identity()\nmodel(x.transpose(0, 1) if config.other else x)",
        "model = Net() if config.time_first else nn.Identity()\nmodel(x)",
        "flag = False\ncopy = flag\nmodel = Net() if copy else nn.Identity()\nmodel(x.transpose(0, 1) if flag else x)",
    ],
)
def test_a_setting_may_change_the_data_too(linter, program):
    linter.check(f"{BATCH}{MODEL.replace('  # RG101', '')}{program}")


WRAPPED = (
    MODEL
    + """
class Whole(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = Net()

    def forward(self, x):
        return self.net(x)
"""
)


@pytest.mark.parametrize(
    "entry",
    [
        f"def experiment():\n    {BATCH}    Whole()(x)",
        f"class Solver:\n    def __init__(self):\n        self.model = Whole()\n"
        f"    def train(self):\n        {BATCH}        self.model(x)",
    ],
    ids=["function", "class"],
)
def test_training_code_that_nothing_calls_is_a_starting_point(linter, entry):
    linter.check(WRAPPED + entry)


def test_a_layer_that_forward_does_not_call_is_reached_through_its_own_method(linter):
    linter.check(MODEL.replace("forward(self, x):", "encode(self, x):\n        batch_size, steps, _ = x.shape"))


def test_a_layer_that_the_script_switches_off_is_judged_with_its_model_alone(linter):
    linter.check("""
class Net(nn.Module):
    def __init__(self, is_small=True):
        super().__init__()
        if is_small:
            self.rnn = nn.GRU(3, 8, batch_first=True)
        else:
            self.big = nn.LSTM(3, 80)
        self.small = is_small

    def forward(self, x):
        batch_size, steps, _ = x.shape
        if self.small:
            return self.rnn(x)
        return self.big(x)  # RG101

Net()(torch.ones(4, 7, 3))
""")


def test_a_finding_says_which_setting_leads_to_it(linter):
    program = f"{BATCH}{MODEL}{KIND}model = Net() if args.kind == 'gru' else nn.Identity()\nmodel(x)"
    (finding,) = linter.findings(linter.prelude + program)
    assert finding.notes[-1] == "this happens when `kind` is `'gru'`" and finding.fix is None
