"""Which files a trial lists and copies before it starts."""

import os

import pytest

from rnnguard.launch.files import copies, listing
from rnnguard.launch.files.listing import Listing


def fill(folder, sizes):
    for name, size in sizes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(size))


def copied(project, storage):
    found = Listing.of(project)
    copies.make_copies(found, project, storage)
    return {os.path.relpath(path, project) for path in found.copies}


@pytest.mark.parametrize(
    "data",
    [
        {f"data/{number % 7}/{number}.jpg": 10 for number in range(100)},
        {f"sample.{number}": 10 for number in range(100)},
        {f"shard{number}.h5": 90 for number in range(15)},
        {"all.h5": 5000},
    ],
    ids=["many in folders", "many beside the results", "shards", "one huge"],
)
def test_results_come_before_a_data_set(tmp_path, monkeypatch, data):
    monkeypatch.setattr(copies, "MOST_BYTES", 1000)
    monkeypatch.setattr(copies, "MOST_FILES", 20)
    results = {"states.h5": 700, "data/labels.db": 20, "runs/a/b/c/history.parquet": 50}
    fill(tmp_path / "project", results | data)
    names = copied(tmp_path / "project", tmp_path)
    assert results.keys() <= names
    assert len(names) <= 20
    assert sum((results | data)[name] for name in names) <= 1000


def test_version_control_and_environments_are_not_listed(tmp_path):
    names = [".git/index", "env/pyvenv.cfg", "env/lib/x.py", "lib/site-packages/y.py", "__pycache__/z.pyc", "train.py"]
    fill(tmp_path / "project", dict.fromkeys(names, 1))
    assert copied(tmp_path / "project", tmp_path) == {"train.py"}


def test_the_limit_on_names_cuts_off_the_data_set_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MOST_NAMES", 60)
    data = [f"classes/{kind}/{number}" for kind in range(10) for number in range(10)]
    fill(tmp_path, dict.fromkeys([*data, *(f"flat/{number}" for number in range(40)), "runs/a/b/c/best.pt"], 1))
    found = Listing.of(tmp_path)
    assert found.original(str(tmp_path / "runs/a/b/c/best.pt"))
    assert {str(tmp_path / "flat"), str(tmp_path / "classes/9")} <= set(found.unlisted)
    assert not found.lacks(str(tmp_path / "flat/0"))
    assert found.lacks(str(tmp_path / "runs/new/best.pt"))
