import socket
from pathlib import Path

import pytest
import rnnguard_models
from click.testing import CliRunner
from rnnguard_models import corpus as corpora

from rnnguard.cli import main

RHYME = "the cat sat on the mat\nthe dog ran to the log\nthe hen ate in a pen\n"


def pytest_collection_modifyitems(items):
    """Any finding fails a test in this folder, unless the test has a marker of its own."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent) and not item.get_closest_marker("rnnguard"):
            item.add_marker(pytest.mark.rnnguard)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Points the download at a loopback port of ours that refuses connections, and the cache at an empty folder."""
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setattr(corpora, "TIME_MACHINE_URL", f"http://127.0.0.1:{refusing.getsockname()[1]}/book.txt")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield


@pytest.fixture(autouse=True)
def no_plot(monkeypatch, request):
    """Drawing takes longer than these tests' training, so only the tests that ask for `plot` do it."""
    if "plot" not in request.fixturenames:
        monkeypatch.setattr("rnnguard_models.folder.write_plot", lambda history, out: None)


@pytest.fixture
def plot():
    return "loss.png"


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "rhyme.txt"
    path.write_text(RHYME * 10)
    return path


@pytest.fixture(scope="session")
def tiny(corpus):
    """Arguments of `train` for a run of a few milliseconds."""
    model = {"tokenizer": "word", "cell": "lstm", "hidden": 16}
    model |= dict.fromkeys(["dropout", "input_dropout", "weight_dropout"], 0.05)
    training = {"batch_size": 4, "steps": 6, "epochs": 2, "weight_decay": 0.01, "precision": "fp32"}
    training |= {"batching": "random", "hide_rare": 0, "learning_rate": 0.01}
    return {"corpus": corpus, "device": "cpu", **model, **training}


@pytest.fixture
def train(tiny, tmp_path):
    def train(out="run", **changes):
        return rnnguard_models.train(tmp_path / out, **{"log": None, **tiny, **changes})

    return train


@pytest.fixture(scope="session")
def trained(tiny, tmp_path_factory):
    """The folder of a model that knows the rhyme by heart."""
    out = tmp_path_factory.mktemp("trained")
    rnnguard_models.train(out, log=None, **tiny | {"epochs": 15, "learning_rate": 0.05, "steps": 12})
    return out


@pytest.fixture(scope="session")
def flags(tiny):
    """`tiny` for the command line."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in tiny.items()]


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, [str(argument) for argument in arguments])
