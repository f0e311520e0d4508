"""The axes of each expression's result, for whoever wants to show them beside the source."""

from collections.abc import Callable

from rnnguard.algebra.axes import Layout, show_layout
from rnnguard.algebra.site import Site
from rnnguard.algebra.values import values_in
from rnnguard.report.finding import Location


class AxesLog:
    def __init__(self) -> None:
        self._layouts: dict[Site, list[Layout]] = {}

    def note(self, site: Site, result: object, replaces: bool = True) -> None:
        """The latest result stands for all: of the operations inside one call, it is the one returned."""
        if not replaces and site in self._layouts:
            return
        if layouts := [value.layout for value in values_in(result) if value.layout is not None]:
            self._layouts.pop(site, None)  # so that the latest stands last
            self._layouts[site] = layouts

    def keep(self, is_wanted: Callable[[Site], bool]) -> None:
        """Forget the other sites. It asks about the latest first."""
        for site in reversed(list(self._layouts)):
            if not is_wanted(site):
                self._layouts.pop(site, None)

    def entries(self) -> dict[Location, list[str]]:
        """Worded only now, because a later loss may have shown what an axis is."""
        own = ((site, layouts) for site, layouts in list(self._layouts.items()) if _is_a_result(site, layouts))
        return {site.locate(): list(map(show_layout, layouts)) for site, layouts in own}


def _is_a_result(site: Site, layouts: list[Layout]) -> bool:
    """Inside a library's call, what no layer has given is its own business, such as the weights that it makes."""
    return site.node is not None or any(axis.used_as for layout in layouts for dim in layout for axis in dim)
