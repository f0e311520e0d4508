import json
import sys
from xml.etree import ElementTree

import pytest
import torch

TWO_TESTS = """
    def test_swapped():
        assert swapped().shape == (3, 5, 8)

    def test_correct():
        assert correct().shape == (3, 5, 8)
"""
SWAP = ["warning[[]RG101[]]: *", "*--> model.py:7:25"]


def outcomes(pytester, *arguments):
    """Each test's name, with what became of it."""
    results = {}
    for report in pytester.inline_run(*arguments).getreports("pytest_runtest_logreport"):
        if report.when == "call" or not report.passed:
            word = "error" if report.failed and report.when != "call" else report.outcome
            results[report.nodeid.rpartition("::")[2]] = "x" + word if hasattr(report, "wasxfail") else word
    return results


def test_idle_it_imports_neither_torch_nor_the_checker(pytester):
    pytester.makepyfile("""
        import sys

        def test_idle(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("rnnguard")
            ours = {name for name in sys.modules if name.startswith(("rnnguard", "torch"))}
            assert ours == {"rnnguard", "rnnguard.pytest_plugin"}
    """)
    result = pytester.runpytest_subprocess("-W", "error")
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*= rnnguard =*")
    pytester.runpytest_subprocess("--rnnguard-select", "RG1").assert_outcomes(failed=1)  # the probe can fail


def test_an_old_pytest_gets_a_clear_error_and_only_when_asked(pytester):
    pytester.makepyfile(
        old="""
            import pytest
            pytest.__version__ = "6.2.5"
            del pytest.StashKey, pytest.Parser, pytest.Config, pytest.TestReport
        """,
        test_nothing="def test_nothing(): pass",
    )
    pytester.runpytest_subprocess("-p", "old", "-p", "no:xdist", "-p", "no:anyio").assert_outcomes(passed=1)
    asked = pytester.runpytest_subprocess("-p", "old", "-p", "no:xdist", "-p", "no:anyio", "--rnnguard")
    asked.stderr.fnmatch_lines(["ERROR: rnnguard needs pytest 8 or newer, not 6.2.5"])


def test_importing_rnnguard_before_pytest_causes_no_warning(pytester):
    pytester.makepyfile("def test_nothing(): pass")
    result = pytester.run(sys.executable, "-c", "import rnnguard, pytest; exit(pytest.main(['-W', 'error']))")
    result.assert_outcomes(passed=1, warnings=0)


def test_the_flag_fails_a_test_whose_assertions_pass(project):
    pytester = project(TWO_TESTS)
    pytester.runpytest().assert_outcomes(passed=2)
    result = pytester.runpytest("--rnnguard", "--strict-markers", "-W", "error")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*_ test_swapped _*", *SWAP, "*= help: *", "*= rnnguard =*", *SWAP])
    result.stdout.fnmatch_lines(["hit by 1 test:", "  test_it.py::test_swapped", "", "1 finding in 2 watched tests"])
    assert "__call__" not in vars(torch.nn.RNNBase)


@pytest.mark.parametrize(
    ("ini", "flags", "failed", "listed"),
    [
        ("rnnguard = true", [], 1, True),
        ("rnnguard = true", ["--rnnguard-warn"], 0, True),
        ("rnnguard = true", ["--rnnguard-off"], 0, False),
        ("rnnguard_warn = true", [], 0, True),
        ("rnnguard_warn = true", ["--rnnguard"], 1, True),
        ("", ["--rnnguard-warn", "-W", "error"], 0, True),
        ("", ["--rnnguard", "--rnnguard-ignore", "batch-time-swap"], 0, False),
        ("", ["--rnnguard", "--rnnguard-select", "RG2"], 0, False),
        ("[tool.rnnguard]\nignore = ['RG101']", ["--rnnguard"], 0, False),
    ],
)
def test_switches(project, ini, flags, failed, listed):
    pytester = project(TWO_TESTS)
    pytester.makepyprojecttoml(f"[tool.pytest.ini_options]\n{ini}")
    result = pytester.runpytest(*flags)
    result.assert_outcomes(passed=2 - failed, failed=failed)
    assert ("hit by 1 test:" in result.outlines) is listed


def test_the_closest_marker_wins(project):
    pytester = project("""
        pytestmark = pytest.mark.rnnguard

        def test_module(): swapped()

        @pytest.mark.rnnguard(False)
        class TestOff:
            def test_off(self): swapped()

            @pytest.mark.rnnguard
            def test_on_again(self): swapped()

        @pytest.mark.rnnguard(select="RG2")
        def test_select(): swapped()

        @pytest.mark.rnnguard(ignore=["batch-time-swap"])
        def test_ignore(): swapped()

        @pytest.mark.rnnguard(warn=True)
        def test_warn(): swapped()

        @pytest.mark.rnnguard(expect="RG101")
        def test_expected(): swapped()

        @pytest.mark.rnnguard(expect="RG101")
        def test_expected_in_vain(): correct()

        @pytest.mark.rnnguard("RG101")
        def test_bad_argument(): correct()

        @pytest.mark.rnnguard(select="RG9")
        def test_bad_rule(): correct()
    """)
    assert outcomes(pytester, "--strict-markers") == {
        **dict.fromkeys(["test_module", "test_on_again", "test_expected_in_vain"], "failed"),
        **dict.fromkeys(["test_off", "test_select", "test_ignore", "test_warn", "test_expected"], "passed"),
        **dict.fromkeys(["test_bad_argument", "test_bad_rule"], "error"),
    }


def test_errors_provoked_on_purpose_pass_and_others_are_diagnosed(project):
    result = project("""
        import rnnguard

        def test_provoked():
            with pytest.raises(RuntimeError, match="Expected hidden size"):
                bad_state()

        def test_guard():
            model = rnnguard.guard(nn.GRU(4, 8), inputs="batch time feature")
            with pytest.raises(rnnguard.ShapeError):
                model(torch.zeros(3, 5, 4))
            rnnguard.unguard(model)

        def test_state():
            bad_state()

        def test_pair():
            nn.GRU(4, 8)(torch.zeros(5, 3, 4)).view(-1)
    """).runpytest("--rnnguard")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["E*Expected hidden size*", "*- rnnguard -*", "error[[]RG201[]]*"])
    result.stdout.fnmatch_lines(["E*AttributeError*", "*- rnnguard -*", "error[[]RG204[]]*", "2 findings in 4 *"])
    result.stdout.no_fnmatch_line("*patches.py*")


def test_a_warning_of_torchs_that_the_test_asks_for_is_no_failure(project):
    pytester = project("""
        import unittest, warnings
        from torch.nn import functional as F

        def broadcast(loss=F.mse_loss, **options):
            return loss(nn.Linear(3, 1)(torch.ones(8, 3)), torch.ones(8), **options)

        def test_warns():
            with pytest.warns(UserWarning, match="target size"):
                broadcast().backward()

        def test_recwarn(recwarn):
            broadcast(nn.L1Loss())
            assert len(recwarn) == 1

        def test_recorded():
            with warnings.catch_warnings(record=True) as caught:
                broadcast()
            assert caught

        @pytest.mark.filterwarnings("error")
        def test_raised():
            with pytest.raises(UserWarning):
                broadcast()

        class TestCase(unittest.TestCase):
            def test_unittest(self):
                with self.assertWarnsRegex(UserWarning, "target size"):
                    broadcast()

        def test_unasked():
            broadcast()

        def test_silenced():
            with warnings.catch_warnings(record=True, action="ignore"):
                broadcast()

        def test_another_warning():
            with pytest.warns(UserWarning, match="size_average"):
                broadcast(size_average=True)

        def test_another_mistake():
            with pytest.warns(UserWarning, match="target size"):
                broadcast(), swapped()

        def test_also_outside():
            with pytest.warns(UserWarning, match="target size"):
                broadcast()
            broadcast()
    """)
    assert outcomes(pytester, "--rnnguard", "-Walways") == {
        **dict.fromkeys(["test_warns", "test_recwarn", "test_recorded", "test_raised", "test_unittest"], "passed"),
        **dict.fromkeys(["test_unasked", "test_silenced", "test_another_warning", "test_another_mistake"], "failed"),
        "test_also_outside": "failed",
    }


def test_an_installed_test_suite_is_the_users(project):
    pytester = project("")
    suite = pytester.path / "site-packages" / "suite"
    suite.mkdir(parents=True)
    (pytester.path / "model.py").rename(suite / "model.py")
    (suite / "__init__.py").touch()
    (suite / "test_suite.py").write_text("from .model import swapped\ndef test_it():\n    swapped()\n")
    pytester.runpytest("--rnnguard", suite).stdout.fnmatch_lines(["*--> *suite/model.py:7:*"])


def test_a_provoked_error_is_not_blamed_for_a_later_assertion(project):
    result = project("""
        def test_both():
            with pytest.raises(RuntimeError):
                bad_state()
            assert correct().any() is None
    """).runpytest("--rnnguard")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["no findings in 1 watched test*"])


def test_fixtures_are_watched(project):
    pytester = project("""
        @pytest.fixture
        def before():
            return swapped()

        @pytest.fixture
        def after():
            yield
            swapped()

        def test_before(before): pass
        def test_after(after): pass
        def test_next(): correct()
    """)
    assert outcomes(pytester, "--rnnguard") == {"test_before": "failed", "test_after": "error", "test_next": "passed"}


@pytest.mark.parametrize("flags", [[], ["--rnnguard"]])
def test_the_fixture(project, flags):
    pytester = project("""
        def test_fired(rnnguard_report):
            assert rnnguard_report.findings == []
            swapped()
            assert rnnguard_report.assert_fired("batch-time-swap").line == 7

        def test_not_fired(rnnguard_report):
            correct()
            with pytest.raises(AssertionError, match="RG101 did not fire; there were no findings"):
                rnnguard_report.assert_fired("RG101")

        def test_asked_for_late(request):
            report = request.getfixturevalue("rnnguard_report")
            swapped()
            report.assert_fired("RG101")
    """)
    pytester.runpytest(*flags).assert_outcomes(passed=3)


def test_every_test_is_traced_from_its_first_step(project):
    result = project("""
        LAYER = nn.GRU(4, 8)

        @pytest.mark.parametrize("repeats", [150, 1, 1])
        def test_shared_layer(repeats):
            batch, seq_len = 3, 5
            for _ in range(repeats):
                LAYER(torch.zeros(batch, seq_len, 4))
    """).runpytest("--rnnguard")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["hit by 3 tests:", "1 finding in 3 watched tests"])


def test_unittest_classes(project):
    pytester = project("""
        import unittest

        class Cases(unittest.TestCase):
            def test_swapped(self): swapped()
            def test_correct(self): correct()
            def test_state(self): bad_state()
            def test_pair(self): nn.GRU(4, 8)(torch.zeros(5, 3, 4)).view(-1)

            def test_provoked(self):
                self.assertRaises(RuntimeError, bad_state)

        class Prepared(unittest.TestCase):
            def setUp(self): swapped()
            def test_prepared(self): pass
    """)
    result = pytester.runpytest("--rnnguard")
    result.assert_outcomes(passed=2, failed=4)
    result.stdout.fnmatch_lines(["*Cases.test_pair*", "error[[]RG204[]]*", "*Cases.test_state*", "error[[]RG201[]]*"])


def test_xfail_and_skip(project):
    pytester = project("""
        @pytest.mark.xfail(strict=True)
        def test_known(): swapped()

        @pytest.mark.xfail(strict=True)
        def test_mended(): correct()

        def test_skipped():
            swapped()
            pytest.skip()
    """)
    expected = {"test_known": "xskipped", "test_mended": "failed", "test_skipped": "skipped"}
    assert outcomes(pytester, "--rnnguard") == expected


def test_junit_xml_holds_the_finding(project):
    pytester = project(TWO_TESTS + "\n    def test_state(): bad_state()")
    pytester.runpytest("--rnnguard", "--junitxml=junit.xml")
    swap, state = (failure.text for failure in ElementTree.parse(pytester.path / "junit.xml").iter("failure"))
    assert "model.py:7:25" in swap
    assert "error[RG201]" in state


def test_ctrl_c_still_restores_torch_and_writes_the_report(project):
    pytester = project(TWO_TESTS + "\n    def test_stop(): raise KeyboardInterrupt")
    result = pytester.runpytest("--rnnguard-report", "out/report.json", no_reraise_ctrlc=True)
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert json.loads((pytester.path / "out/report.json").read_text())["headline"] == (
        "1 finding; also, 1 part went unchecked"
    )
    assert "__call__" not in vars(torch.nn.RNNBase)


def test_xdist_gives_one_summary_and_one_report(project):
    pytester = project("""
        @pytest.mark.parametrize("copy", range(4))
        def test_swapped(copy): swapped()

        def test_correct(): correct(), half_a_summary()
    """)
    result = pytester.runpytest("-n", "2", "--rnnguard-report", "report.json", "-W", "error")
    result.assert_outcomes(passed=1, failed=4)
    result.stdout.fnmatch_lines(["*= rnnguard =*", *SWAP, "hit by 4 tests:", "1 finding in 5 watched tests and 1 *"])
    document = json.loads((pytester.path / "report.json").read_text())
    (finding,) = document["findings"]
    assert (document["version"], finding["code"], finding["line"]) == (1, "RG101", 7)
    assert finding["tests"] == [f"test_it.py::test_swapped[{copy}]" for copy in range(4)]
    assert [(each["code"], each["tests"]) for each in document["advice"]] == [("RG402", ["test_it.py::test_correct"])]
    assert [layer["line"] for layer in document["coverage"]["layers"]] == [7, 12, 21]


def test_xdist_with_only_a_marker(project):
    result = project("@pytest.mark.rnnguard\ndef test_swapped(): swapped()").runpytest("-n", "1")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*= rnnguard =*", "1 finding in 1 watched test"])


@pytest.mark.parametrize(
    ("pyproject", "flags", "message"),
    [
        ("", ["--rnnguard-select", "RG9"], "unknown rule 'RG9'"),
        ("", ["--rnnguard-report", "test_it.py"], "will not write the report over source code"),
        ("[project]", ["--rnnguard-report", "pyproject.toml"], "not a report of rnnguard's"),
        ("", ["--rnnguard-report", "."], "it is a directory"),
        ("[tool.pytest.ini_options]\nrnnguard = 'perhaps'", [], "must be true or false"),
        ("[tool.rnnguard]\nselct = []", ["--rnnguard"], "unknown key 'selct'"),
        ("[tool.rnnguard]\nselct = []", [], "unknown key 'selct'"),
    ],
)
def test_bad_usage(project, pyproject, flags, message):
    pytester = project("@pytest.mark.rnnguard\ndef test_correct(): correct()")
    pytester.makepyprojecttoml(pyproject)
    result = pytester.runpytest(*flags)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: *{message}*"])


def test_advice_is_listed_and_fails_nothing(project):
    pytester = project("""
        def test_advised(): half_a_summary()

        def test_asserted(rnnguard_report):
            half_a_summary()
            assert rnnguard_report.findings == []
            assert rnnguard_report.advice == [rnnguard_report.assert_fired("RG402")]
    """)
    result = pytester.runpytest("--rnnguard-strict", "-W", "error")
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        [
            "no findings in 2 watched tests and 1 piece of advice",
            "  model.py:*: advice[[]RG402[]] *",
            "  sizes and layout checked: GRU at *",
        ]
    )
    pytester.runpytest("--rnnguard", "--rnnguard-select", "RG402").assert_outcomes(passed=0, failed=2)


@pytest.mark.parametrize(
    ("body", "gap"),
    [
        ("pass", "no layer was checked"),
        ("nn.GRU(4, 8)(torch.zeros(5, 3, 4))", "the layout is unknown at *"),
    ],
)
def test_strict_fails_a_session_with_something_unchecked(project, body, gap):
    pytester = project(f"def test_it(): {body}")
    for flag, status in [("--rnnguard", 0), ("--rnnguard-strict", 1)]:
        result = pytester.runpytest(flag)
        result.stdout.fnmatch_lines([f"no findings in 1 watched test, but {gap}"])
        assert result.ret == status


@pytest.mark.parametrize(
    ("flags", "comment", "status"),
    [
        (["--rnnguard"], "", 1),
        (["--rnnguard"], "# rnnguard: ignore[unchecked]", 0),
        (["--rnnguard", "--rnnguard-no-strict"], "", 0),
        (["--rnnguard-warn"], "", 0),
        ([], "", 0),
    ],
)
def test_strict_in_the_configuration(project, flags, comment, status):
    pytester = project(f"def test_it(): nn.GRU(4, 8)(torch.zeros(5, 3, 4))  {comment}")
    pytester.makepyprojecttoml("[tool.rnnguard]\nstrict = true")
    assert pytester.runpytest(*flags).ret == status


@pytest.mark.parametrize(("flag", "outcome"), [("--rnnguard", "failed"), ("--rnnguard-warn", "passed")])
def test_a_failure_to_start_is_no_pass(project, monkeypatch, flag, outcome):
    pytester = project(TWO_TESTS)
    monkeypatch.setitem(sys.modules, "rnnguard.runtime.watching", None)
    result = pytester.runpytest(flag, "--rnnguard-report", "report.json")
    result.assert_outcomes(**{outcome: 2})
    headline = "nothing was checked, because rnnguard could not start"
    result.stdout.fnmatch_lines([headline, "  not checked: everything, after ModuleNotFoundError*"])
    assert (result.ret, json.loads((pytester.path / "report.json").read_text())["headline"]) == (2, headline)


def test_an_unrelated_error_reads_as_it_does_without_us(project):
    pytester = project("""
        import unittest

        def test_plain(): torch.zeros(3).index_select(0, torch.tensor([0.5]))

        class Cases(unittest.TestCase):
            def test_native(self): torch.zeros(3).index_select(0, torch.tensor([0.5]))
            def test_in_python(self): nn.functional.softmax(torch.zeros(3), dim=4)
    """)

    def tracebacks(*flags):
        return [str(each.longrepr) for each in pytester.inline_run("--tb=short", *flags).getfailures()]

    plain = tracebacks()
    assert len(plain) == 3
    assert tracebacks("--rnnguard") == plain


def test_a_check_that_held_in_one_test_does_not_answer_for_another(project):
    pytester = project("""
        @pytest.mark.parametrize("scale", [0, 1])
        def test_fit(scale):
            model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9))
            nn.init.normal_(model[1].weight, std=scale)
            text = torch.randint(9, (3, 6))
            nn.functional.cross_entropy(model(text[:, :-1]).mT, text[:, 1:]).backward()
    """)
    result = pytester.runpytest("--rnnguard", "--rnnguard-strict")
    result.stdout.fnmatch_lines_random(["*tried, and true in the step at test_it.py:8*", "*not tried in*test_it.py:8*"])
    assert result.ret == 1


@pytest.mark.parametrize(("batch_first", "outcome"), [(False, "failed"), (True, "passed")])
def test_a_test_of_the_shape_alone_shows_a_model_that_reads_one_step(project, batch_first, outcome):
    pytester = project(f"""
        class Classifier(nn.Module):
            def __init__(self):
                super().__init__()
                self.gru, self.head = nn.GRU(3, 8, batch_first={batch_first}), nn.Linear(8, 2)

            def forward(self, x):
                return self.head(self.gru(x)[0][:, -1])

        def test_shape():
            assert Classifier()(torch.randn(4, 7, 3)).shape == (4, 2)
    """)
    assert outcomes(pytester, "--rnnguard") == {"test_shape": outcome}


def test_a_short_generation_is_checked_before_its_test_passes(project):
    pytester = project("""
        @pytest.mark.parametrize("scale", [1, 2])
        def test_steps(scale):
            embed, gru, head = nn.Embedding(9, 4), nn.GRU(4, 6, batch_first=True), nn.Linear(6, 9)
            text, state = torch.randint(9, (3, 8)), None
            nn.functional.cross_entropy(head(gru(embed(text[:, :-1]))[0]).mT, text[:, 1:]).backward()
            with torch.no_grad():
                for token in text.T[:3]:
                    out, state = gru(embed(token[:, None]) * scale, state)
                    head(out).argmax(-1)
    """)
    assert outcomes(pytester, "--rnnguard") == {"test_steps[1]": "passed", "test_steps[2]": "failed"}
