from pathlib import Path

from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.project.sources import Unit
from rnnguard.rules.edits import Source


def test_a_source_can_be_asked_again_after_many_others():
    units = [Unit(Path("model.py"), f"h = zeros({size})\ngru(x, h)") for size in range(20)]
    sites = [NodeSite(unit, unit.parse().body[1].value) for unit in units]
    for size in (*range(20), 0):
        source = Source(sites[size])
        assert source.text(source.assigned(source.argument(1, "hx"))) == f"zeros({size})"
