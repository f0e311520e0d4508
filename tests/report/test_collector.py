import pytest

from rnnguard.report.collector import Collector
from rnnguard.report.coverage import Check, Coverage


def ended(result, is_due=False):
    return Coverage(checks=(Check("future", result, "", "train.py", None, 7, is_due),))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (["held", "not tried", "not tried"], ["held", "not tried"]),
        (["broken", "not tried"], ["broken", "not tried"]),
        (["held", "broken"], ["broken"]),
    ],
)
def test_what_was_tried_on_a_line_does_not_hide_what_was_not(given, kept, order):
    collector = Collector()
    for result in given[::order]:
        collector.cover(ended(result))
    assert [each.result for each in collector.results().coverage.checks] == kept


@pytest.mark.parametrize(("source", "untried"), [("one", 0), ("another", 1)])
def test_only_its_own_source_withdraws_a_due_check(source, untried):
    collector = Collector()
    collector.cover(ended("not tried", is_due=True), "one")
    assert collector.is_new(ended("held"), source)
    collector.cover(ended("held"), source)
    assert not collector.is_new(ended("held"), source)
    assert collector.results().coverage.untried == untried


def test_the_first_of_a_rule_on_a_line_is_kept(make_finding):
    late, again, early = make_finding(path="b.py"), make_finding(path="b.py", message="x"), make_finding(path="a.py")
    collector = Collector()
    assert [collector.add(each) for each in (late, again, early)] == [True, False, True]
    assert collector.results().findings == (late, early)
    assert collector.results(by_place=True).findings == (early, late)


def test_advice_goes_once_it_is_confirmed_or_refuted(make_finding):
    confirmed, refuted, standing = (make_finding(path=path, severity="advice") for path in "abc")
    finding = make_finding(path="a")
    collector = Collector([confirmed, refuted, standing, finding])
    for each in (refuted, finding):
        collector.refute(each.code, each.location)
    assert (collector.results().findings, collector.results().advice) == ((finding,), (standing,))


def test_an_interrupted_announcement_loses_nothing(make_finding):
    def interrupt(finding):
        raise KeyboardInterrupt

    collector, finding, announced = Collector(), make_finding(), []
    with pytest.raises(KeyboardInterrupt):
        collector.add(finding, interrupt)
    assert collector.results().findings == (finding,)
    collector.add(finding, announced.append)
    collector.add(finding, announced.append)
    assert announced == [finding]
