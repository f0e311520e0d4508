import linecache

import pytest

from rnnguard.report.settings import load_settings

IGNORE = "# rnnguard: ignore[RG101]"


@pytest.fixture
def allows(catalogue, tmp_path):
    settings = load_settings(catalogue, tmp_path)
    return lambda *arguments: settings.reported(*arguments) is not None


@pytest.mark.parametrize(
    ("source", "line", "suppressed"),
    [
        (f"f(x)  {IGNORE}", 1, True),
        ("f(x)  #rnnguard:ignore[RG201, batch-time-swap] on purpose", 1, True),
        (f"f(x)  # noqa: E501  {IGNORE}\n", 1, True),
        ("f(x)  # rnnguard: ignore\n", 1, True),
        ("f(x)  # rnnguard: ignore[RG201]\n", 1, False),
        ("f(x)  # rnnguard: ignore[RG101\n", 1, False),
        ("f(x)  # rnnguard: ignored this once\n", 1, False),
        (f"f(x, '{IGNORE}')\n", 1, False),
        (f"f(  {IGNORE}\n  x,\n)\n", 2, True),
        (f"f(\n  x,\n)  {IGNORE}\n", 2, True),
        (f"y = x + \\\n  1  {IGNORE}\n", 1, True),
        (f"g()  {IGNORE}\nf(x)\n", 2, False),
        (f"{IGNORE}\nf(x)\n", 2, False),
        (f"for x in xs:  {IGNORE}\n    f(x)\n", 2, False),
        (f"\ufeffg()\r\n\r\nf(x)  {IGNORE}\r\n", 3, True),
        (f"g()\rf(x)  {IGNORE}\r", 2, True),
        (f"%time it's (\n!echo (\nf(x)  {IGNORE}\ng(x)\n", 3, True),
        (f"%time it's (\n!echo (\nf(x)  {IGNORE}\ng(x)\n", 4, False),
        (f"f(x\n  % 2)  {IGNORE}\n", 1, True),
        (f"f(x)  {IGNORE}\n'''never closed", 1, True),
    ],
)
def test_comment_covers_its_statement(allows, make_finding, source, line, suppressed):
    assert allows(make_finding(line=line), source) is not suppressed


def test_file_is_read_in_its_declared_encoding(allows, make_finding, tmp_path):
    (tmp_path / "a.py").write_bytes(f"# coding: gbk\nf(x)  # 故意 {IGNORE}\nf(x)\n".encode("gbk"))
    assert [allows(make_finding(path=tmp_path / "a.py", line=line)) for line in (2, 3)] == [False, True]


def test_source_known_only_to_linecache(allows, make_finding, monkeypatch):
    name = "<ipython-input-3-abc>"
    monkeypatch.setitem(linecache.cache, name, (0, None, ["f(\n", f"x)  {IGNORE}\n", "f(x)\n"], name))
    assert [allows(make_finding(path=name, line=line)) for line in (1, 3)] == [False, True]


def test_notebook_cell_falls_back_on_the_lines_that_the_finding_kept(allows, make_finding):
    assert not allows(make_finding(f"    f(«x»,  {IGNORE}", path="a.ipynb", cell=2, line=9))
    assert allows(make_finding("    f(«x»,", path="a.ipynb", cell=2, line=9))
