"""The axes of a kernel's cells, of which each counts once however often it is run or edited. No torch."""

import linecache
import re
from collections.abc import Hashable
from itertools import groupby

from rnnguard.algebra.axes_log import AxesLog
from rnnguard.algebra.site import Site
from rnnguard.report.annotated import render_axes
from rnnguard.report.cells import cell_of, filename_of, name_in_kernel
from rnnguard.report.finding import Location
from rnnguard.runtime.state.sites import SourceSite

MOST_CELLS = 100  # those whose lines ran last


class NotebookAxes:
    def __init__(self) -> None:
        self.log = AxesLog()
        self._filenames: dict[str, str] = {}  # by the id that the editor has for a cell

    def start_cell(self, filename: str, cell_id: str | None) -> None:
        """What an earlier text of this cell showed is dropped. It comes back if that code is called again."""
        if cell_id is None:
            return
        earlier, self._filenames[cell_id] = self._filenames.pop(cell_id, filename), filename
        if earlier != filename:
            self.log.keep(lambda site: isinstance(site, SourceSite) and cell_of(site.path) != earlier)

    def tidy(self) -> None:
        """Each run of a cell has sites of its own. Keep the latest for each place, and none outside the cells."""
        latest: dict[str, str] = {}  # the filename for each text
        is_kept: dict[str, bool] = {}
        places: set[Hashable] = set()

        def is_latest(site: Site) -> bool:
            assert isinstance(site, SourceSite)
            if (cell := cell_of(site.path)) not in is_kept:
                has_room = name_in_kernel(cell) is not None and len(latest) < MOST_CELLS
                is_kept[cell] = has_room and latest.setdefault("".join(linecache.getlines(cell)), cell) == cell
            place = site.path, site.span, site.node is None
            is_new = place not in places
            places.add(place)
            return is_kept[cell] and is_new

        self.log.keep(is_latest)

    def render(self) -> str:
        self.tidy()
        axes = self.log.entries()
        cells = groupby(sorted(axes, key=_number), _number)  # by name, `In[10]` would come before `In[2]`
        return "".join(render_axes({place: axes[place] for place in places}, _lines_of) for _, places in cells)


def _number(place: Location) -> int:
    return int(re.sub(r"\D", "", place.path) or 0)


def _lines_of(place: Location) -> list[str]:
    return linecache.getlines(filename_of(place))
