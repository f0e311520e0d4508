import asyncio
import random
import subprocess
import sys
import textwrap
import typing
from typing import Literal

import pytest
import torch
from jaxtyping import Float, Int
from programs import SWAP_LINE, Tagger, check, line_of, loader, places
from torch import Tensor, nn

import rnnguard
from rnnguard import ShapeError, axes, contract
from rnnguard.runtime.contracts import annotations

Hidden = Float[Tensor, "layers batch hidden"]


@contract
def step(
    tokens: Int[Tensor, "batch time"], state: Hidden | tuple[Hidden, Hidden] | None = None
) -> Int[Tensor, "batch"]:
    return tokens[-1]


def violation(function, *args, **kwargs):
    with pytest.raises(ShapeError) as caught:
        function(*args, **kwargs)
    return caught.value.finding


def test_a_violation_names_the_argument_and_the_sizes_so_far():
    finding = violation(step, torch.ones(3, 3).long(), state=(torch.ones(1, 3, 5), torch.ones(1, 2, 5)))
    assert finding.message == 'argument `state[1]` of `step` does not fit `Float[Tensor, "layers batch hidden"]`'
    assert finding.label == "is float32, with shape (1, 2, 5)"
    assert finding.notes == ("so far, batch=3, time=3, layers=1, hidden=5",)


def test_a_wrong_result_is_blamed_on_the_return():
    finding = violation(step, torch.ones(3, 4).long())
    assert (finding.code, finding.line) == ("RG501", line_of(step, "return"))


def test_a_state_with_the_batch_first_is_diagnosed():
    assert violation(step, torch.ones(3, 3).long(), torch.ones(3, 1, 5)).code == "RG201"


def test_a_call_that_passed_does_not_vouch_for_others():
    tokens = torch.ones(3, 3).long()
    assert step(tokens).shape == step(tokens).shape == (3,)
    assert violation(step, tokens.float()).label == "is float32, with shape (3, 3)"
    assert violation(step, tokens, "zeros").label == "is a `str`"


def test_every_item_of_a_container_is_checked_without_drawing_random_numbers():
    @contract
    def total(*parts: Float[Tensor, "n"], more: list[Float[Tensor, "n"]], **named: Float[Tensor, "n"]):
        return len(parts)

    fine, odd, before = [torch.ones(2)] * 30, torch.ones(3), random.getstate()
    assert total(*fine, more=fine, last=fine[0]) == 30
    assert "`parts[30]`" in violation(total, *fine, odd, more=[]).message
    assert "`more[30]`" in violation(total, more=[*fine, odd]).message
    assert "`named['last']`" in violation(total, *fine, more=[], last=odd).message
    assert random.getstate() == before


def test_annotations_that_depend_on_values_are_checked_every_time():
    class Head:
        width = 3

        @contract
        def __call__(self, x: Float[Tensor, "{self.width}"], how: Literal["sum", "mean"] = "sum"):
            return x

    head = Head()
    head(torch.ones(3), "mean")
    assert "`how`" in violation(head, torch.ones(3), "max").message
    head.width = 4
    assert "`x`" in violation(head, torch.ones(3), "mean").message


def test_postponed_annotations_may_use_local_and_absent_names():
    Row = Float[Tensor, "3"]

    @contract
    def first(row: "Row", other: "OnlyForTypeCheckers" = None):
        return row[0]

    assert first(torch.ones(3), other=5) == 1
    assert "`row`" in violation(first, torch.ones(4)).message


def test_static_class_and_async_functions():
    class Tools:
        @contract
        @staticmethod
        def same(x: Float[Tensor, "n"], scale: float = 1.0, mask: Float[Tensor, "n"] = None) -> Float[Tensor, "n"]:
            return x

        @contract
        @classmethod
        async def later(cls, x: Float[Tensor, "n"]) -> Float[Tensor, "n"]:
            return x

    x = torch.ones(2)
    assert Tools.same(x, 2, None) is asyncio.run(Tools.later(x)) is x
    assert violation(Tools().same, torch.ones(2, 2)).code == "RG501"


def test_a_wrong_call_gets_pythons_own_error():
    with pytest.raises(TypeError, match="missing 1 required"):
        step()


@pytest.mark.parametrize("decorate", [contract, lambda forward: forward], ids=["contract", "undecorated"])
def test_annotations_are_evidence(decorate):
    class Annotated(Tagger):
        @decorate
        def forward(self, tokens: Int[Tensor, "batch time"]):
            return super().forward(tokens)

    with rnnguard.watch() as report:
        Annotated(batch_first=False)(tokens=torch.ones(5, 5).long())
    assert places(report) == [("RG101", SWAP_LINE)]
    assert report.findings[0].severity == "error"


def test_a_stale_undecorated_annotation_is_no_finding():
    class Stale(nn.GRU):
        def forward(self, x: Float[Tensor, "batch time feature"], note: "not Python at all" = None):
            return super().forward(x)

    class Outdated(nn.GRU):
        def forward(self, x: Float[Tensor, "batch time feature"]):
            return super().forward(x)

    with rnnguard.watch() as report:
        Stale(3, 4)(torch.ones(5, 3))
        Outdated(3, 4)(torch.ones(5, 3))
    assert report.findings == []


def test_equal_sizes_do_not_hide_a_transposed_argument():
    with rnnguard.watch() as report:
        tokens, _ = next(iter(loader(size=7)))
        step(tokens.t())
    assert [finding.code for finding in report.findings] == ["RG501"]


def test_axes_checks_rank_sizes_and_earlier_names():
    x = torch.ones(4, 4, 3)
    assert axes(x, "batch time 3") is axes(x, "batch ...") is axes(x, "n n _") is x
    for names in ("batch time", "batch time 5", "n _ n", "time batch feature"):
        assert violation(axes, x, names).code == "RG501"


def test_axes_feeds_the_tracer():
    check("""
        x = rnnguard.axes(torch.ones(5, 5, 3), "batch time feature")
        nn.GRU(3, 4)(x.transpose(0, 1))
        nn.GRU(3, 4)(x * 2)  # RG101
    """)


def test_a_guard_that_only_warns_also_softens_its_models_contracts():
    class Checked(Tagger):
        @contract
        def forward(self, tokens: Int[Tensor, "batch time"]):
            return super().forward(tokens)

    with pytest.warns(rnnguard.ShapeWarning, match="RG501"):
        rnnguard.guard(Checked(), on_finding="warn")(torch.ones(5).long())


def test_axis_names_can_be_read_from_an_annotation():
    assert annotations.axis_words(Float[Tensor, " *lead  #batch 3"]) == ["*lead", "#batch", "3"]


def test_everything_works_under_python_O(tmp_path):
    script = tmp_path / "optimised.py"
    script.write_text(
        "import rnnguard, torch\n"
        "from jaxtyping import Float\n"
        "@rnnguard.contract\n"
        "def f(x: Float[torch.Tensor, 'batch time feature']):\n"
        "    torch.nn.GRU(3, 4)(x)\n"
        "with rnnguard.watch() as report:\n"
        "    f(torch.ones(2, 2, 3))\n"
        "    f(torch.ones(2, 3))\n"
        "print(*[(each.code, each.line) for each in report.findings])\n"
    )
    done = subprocess.run([sys.executable, "-O", script], capture_output=True, text=True)
    assert done.stdout == "('RG101', 5) ('RG501', 8)\n", done.stderr


def defined(source):
    """Newer syntax, which this file could not hold."""
    names = {"rnnguard": rnnguard, "nn": torch.nn, "Float": Float, "Tensor": Tensor, "NewType": typing.NewType}
    names["__name__"] = "newer_syntax"
    exec(textwrap.dedent(source), names)
    return names


ALIASES = {
    "Rows = NewType('Rows', Float[Tensor, 'batch time 8'])": (3, 11),
    "type Rows = Float[Tensor, 'batch time 8']": (3, 12),
    "type Plain = Float[Tensor, 'batch time 8']\ntype Rows = Plain | None": (3, 12),
    "type Maybe[T] = T | None\nRows = Maybe[Float[Tensor, 'batch time 8']]": (3, 12),
    "type Rows = Float[Tensor, 'batch time 8'] | list[Rows]": (3, 12),
}


@pytest.mark.parametrize("alias", ALIASES)
def test_an_alias_is_checked_at_every_call_and_is_evidence(alias):
    if sys.version_info < ALIASES[alias]:
        pytest.skip("needs a newer Python")
    run = defined(f"{alias}\n@rnnguard.contract\ndef run(x: Rows, layer): return layer(x)")["run"]
    run(torch.zeros(4, 7, 8), torch.relu)
    with pytest.raises(rnnguard.ShapeError):
        run(torch.zeros(3), torch.relu)
    with rnnguard.watch() as report:
        run(torch.zeros(4, 7, 8), torch.nn.GRU(8, 4))
    assert [finding.code for finding in report.findings] == ["RG101"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs lazy annotations")
@pytest.mark.parametrize("decorator", ["", "@rnnguard.contract"])
def test_unquoted_forward_references(decorator):
    model = defined(f"""
        class Net(nn.Module):
            {decorator}
            def forward(self, x: Float[Tensor, "batch time 8"], twin: Net | None = None, cache: Absent = None):
                return nn.GRU(8, 4)(x)
    """)["Net"]()
    with rnnguard.watch() as report:
        model(torch.zeros(4, 7, 8), model, 1)
    assert [finding.code for finding in report.findings] == ["RG101"]
