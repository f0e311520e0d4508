import pytest

from rnnguard.report.errors import UsageError
from rnnguard.report.settings import load_settings

DEFAULT = "RG101 RG102 RG201 RG402"


def configure(folder, body, encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    (folder / "pyproject.toml").write_text(f"[tool.rnnguard]\n{body}\n", encoding=encoding)


@pytest.mark.parametrize(
    ("body", "flags", "enabled"),
    [
        ("", {}, DEFAULT),
        ("", {"select": "RG1"}, "RG101 RG102"),
        ("", {"select": "rg101, state-batch-first"}, "RG101 RG201"),
        ("", {"select": iter(["RG101,RG102", "RG2"])}, "RG101 RG102 RG201"),
        ("", {"select": "ALL"}, DEFAULT),
        ("", {"select": "RG4"}, "RG402"),
        ("", {"select": "RG402"}, "RG402"),
        ("", {"extend_select": "bidirectional-last-step"}, DEFAULT),
        ("", {"select": "RG1", "ignore": "RG102"}, "RG101"),
        ("", {"select": "RG101", "ignore": "RG1"}, "RG101"),
        ("", {"select": "RG101", "ignore": "RG101"}, ""),
        ("select = []", {}, ""),
        ("ignore = ['RG1']", {"ignore": "RG201"}, "RG402"),
        ("ignore = ['RG101']", {"select": "RG1"}, "RG101 RG102"),
        ("select = ['RG101']", {"ignore": "RG"}, ""),
        ("select = ['RG2']\nextend-select = ['RG402']", {"extend_select": "RG101"}, "RG101 RG201 RG402"),
    ],
)
def test_selection(catalogue, tmp_path, body, flags, enabled):
    configure(tmp_path, body)
    assert load_settings(catalogue, tmp_path, **flags).selection.enabled == set(enabled.split())


@pytest.mark.parametrize(
    ("flags", "severity"),
    [
        ({}, "advice"),
        ({"select": "ALL"}, "advice"),
        ({"extend_select": "RG4"}, "advice"),
        ({"select": "RG402"}, "warning"),
        ({"extend_select": "bidirectional-last-step"}, "warning"),
    ],
)
def test_advice_is_a_finding_only_if_its_rule_is_named(catalogue, make_finding, tmp_path, flags, severity):
    advice = make_finding(code="RG402", severity="advice")
    assert load_settings(catalogue, tmp_path, **flags).reported(advice).severity == severity


def test_nearest_file_with_our_table_wins_without_merging(catalogue, tmp_path):
    configure(tmp_path, "ignore = ['RG101']")
    configure(tmp_path / "a", "ignore = ['RG102']")
    for name, text in (("b", "[project]\ndependencies = ['rnnguard']"), ("c", "someone else's [broken file")):
        (tmp_path / "a" / name).mkdir()
        (tmp_path / "a" / name / "pyproject.toml").write_text(text)
        assert load_settings(catalogue, tmp_path / "a" / name / "train.py").selection.enabled == {
            "RG101",
            "RG201",
            "RG402",
        }


@pytest.mark.parametrize("text", ["select = ['RG2']", "[tool.rnnguard]\r\nselect = ['RG2']\r\n"])
def test_named_file_with_a_byte_order_mark(catalogue, tmp_path, text):
    configure(tmp_path, "select = ['RG1']")
    (tmp_path / "other.toml").write_bytes(text.encode("utf-8-sig"))
    assert load_settings(catalogue, tmp_path, config=tmp_path / "other.toml").selection.enabled == {"RG201"}


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("extend_select = []", "unknown key 'extend_select'"),
        ("select = [101]", "'select' must be a list of strings"),
        ("select = ['RG9']", "unknown rule 'RG9'"),
        ("ignore = ['batch-time-swop']", "closest is `batch-time-swap`"),
        ("per-file-ignores = ['a']", "must be a table"),
        ("per-file-ignores = {'a.py' = ['E501']}", "unknown rule 'E501'"),
        ("exclude = ['!a.py']", "negated"),
        ("select = [", "not valid TOML"),
        pytest.param("select = " + "[" * 5000, "not valid TOML", id="deeply-nested"),
    ],
)
def test_bad_configuration_names_file_and_cause(catalogue, tmp_path, body, problem):
    configure(tmp_path, body)
    with pytest.raises(UsageError, match=f"pyproject.toml: .*{problem}"):
        load_settings(catalogue, tmp_path)


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_other_encodings_are_named_not_skipped(catalogue, tmp_path, encoding):
    configure(tmp_path, "# 规则", encoding)
    with pytest.raises(UsageError, match="must be saved as UTF-8"):
        load_settings(catalogue, tmp_path)


def test_selectors_must_be_strings(catalogue, tmp_path):
    with pytest.raises(UsageError, match="not by 101"):
        load_settings(catalogue, tmp_path, select=101)


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("old.py", "a/b/old.py", True),
        ("tests/*", "tests/deep/a.py", True),
        ("tests/*", "src/tests/a.py", False),
        ("./tests", "tests/a.py", True),
        ("./tests", "src/tests/a.py", False),
        ("**/tests/*.py", "tests/a.py", True),
        ("legacy/", "src/legacy/a.py", True),
        ("*.ipynb", "a.py", False),
        ("tests", "../tests/a.py", False),
    ],
)
def test_globs_are_relative_to_the_file(catalogue, make_finding, tmp_path, glob, path, matches):
    configure(tmp_path, f"exclude = ['{glob}']\nper-file-ignores = {{'{glob}' = ['RG1']}}")
    settings = load_settings(catalogue, tmp_path / "elsewhere")
    assert settings.excludes(tmp_path / path) is matches
    assert (settings.reported(make_finding(path=tmp_path / path)) is None) is matches
    assert settings.reported(make_finding(path=tmp_path / path, code="RG201"))
