"""Which mistake can show as which finding. Where it cannot, neither hides the other, nor holds up its repair."""

# After these the axes are not what the code takes them for. Each can lead to those behind it.
_OF_LAYOUT = ("RG106", "RG102", "RG101", "RG105", "RG107", "RG103")

# These leave the axes as they were meant. Any other rule's mistake can lead anywhere.
_LEADS_ONLY_TO = {
    "RG202": ("RG203", "RG205"),
    "RG205": (),
    "RG206": (),
    "RG207": (),
    "RG208": (),
    "RG304": (),
    "RG401": ("RG402", "RG602"),
    "RG402": (),
    "RG601": ("RG402", "RG602", "RG605"),
    "RG602": ("RG402", "RG601", "RG605"),
    "RG603": (),
    "RG604": ("RG402", "RG601", "RG602", "RG603"),
    "RG605": ("RG401", "RG601", "RG602"),
}

# These are wrong in any layout. Any other rule's finding can follow from wrong axes.
_FOLLOWS_ONLY_FROM = {
    "RG202": ("RG104", "RG105", "RG201", "RG204"),
    "RG205": ("RG104", "RG105", "RG201", "RG202", "RG203", "RG204"),
    "RG206": ("RG104", "RG105", "RG204"),
    "RG207": (),
    "RG304": (),
}


def may_cause(mistake: str, finding: str) -> bool:
    """Both are the codes of rules."""
    can_lead = finding in _LEADS_ONLY_TO.get(mistake, (finding,))
    return mistake == finding or (can_lead and mistake in _FOLLOWS_ONLY_FROM.get(finding, (mistake,)))


def affects_others(mistake: str) -> bool:
    """Whether it can lead to another rule's finding."""
    return _LEADS_ONLY_TO.get(mistake) != ()


def repair_may_cause(mistake: str, finding: str) -> bool:
    """A repair moves axes or changes sizes. A fault of padding, masks or order that then shows was there before."""
    is_about_shapes = finding not in _LEADS_ONLY_TO or finding in _FOLLOWS_ONLY_FROM
    return is_about_shapes and may_cause(mistake, finding)


def rank(code: str) -> int:
    """Lower for a mistake that is nearer the root."""
    return _OF_LAYOUT.index(code) if code in _OF_LAYOUT else len(_OF_LAYOUT)
