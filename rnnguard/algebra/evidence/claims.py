"""Evidence for the role of an axis: the table of its kinds, and the one function that weighs them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, StrEnum

from rnnguard.algebra.site import Site
from rnnguard.report.finding import Severity


class Role(StrEnum):
    BATCH = "batch"
    TIME = "time"
    FEATURE = "feature"
    LAYERS = "layers"


class Strength(IntEnum):
    HINT = 1  # proves nothing alone: the rows of an unshuffled loader can be time steps
    USAGE = 2
    NAMES = 3
    SHIFT = 4
    STRUCTURE = 5
    DECLARED = 6


class Reach(Enum):
    """Roles are mostly relative: the sentences that are one layer's batch are the next layer's time."""

    PEERS = "against the axes that it stood beside"
    ANYWHERE = "its entries are unrelated, so it is nobody's time"
    LAYER = "it bears out what one layer took, and counts against nothing"


HINT, USAGE, NAMES, SHIFT, STRUCTURE, DECLARED = Strength
PEERS, ANYWHERE, LAYER = Reach


class Kind(Enum):
    """A row gives the strength, the severity of a swap that only this shows, the reach, and the reason.

    What only the linter can see is never an error: a run of the same program would have less to go on.
    """

    DECLARATION = DECLARED, "error", PEERS, 'it is declared as "{detail}" at {site}'
    SHUFFLED = STRUCTURE, "error", ANYWHERE, "the shuffled `DataLoader` read at {site} puts its samples along it"
    RANDOM_WINDOWS = STRUCTURE, "error", ANYWHERE, "it stacks windows cut at unrelated offsets at {site}"
    DRAWN_WINDOWS = STRUCTURE, "warning", ANYWHERE, "it stacks windows cut at random offsets at {site}"
    TOKENIZER = STRUCTURE, "error", PEERS, "the tokenizer at {site} puts the {detail} along it"
    CTC = STRUCTURE, "error", PEERS, "the CTC loss at {site} takes it as the batch"
    FIELD = STRUCTURE, "warning", PEERS, "the torchtext `Field` made at {site} puts the {detail} along it"
    PADDING = STRUCTURE, "advice", PEERS, "`pad_sequence` at {site} puts the {detail} along it"
    SHIFTED = SHIFT, "error", PEERS, "the targets at {site} are the inputs one step further along it"
    NAMED_WHEN_MADE = NAMES, "warning", PEERS, "it is made with the size `{detail}` at {site}"
    NAMED_IN_RESHAPE = NAMES, "warning", PEERS, "it is given the size `{detail}` at {site}"
    NAMED_WHEN_READ = NAMES, "warning", PEERS, "its size is called `{detail}` at {site}"
    NAMED_IN_SLICE = NAMES, "warning", PEERS, "it is cut into pieces of length `{detail}` at {site}"
    CUT_WINDOWS = USAGE, "warning", PEERS, "the entries along it are windows of one series, put together at {site}"
    COUNTED = USAGE, "warning", PEERS, "it has one entry for each sample of the shuffled `DataLoader` read at {site}"
    SLIDING_WINDOWS = USAGE, "warning", PEERS, "a loader's rows along it are windows of one series, as seen at {site}"
    RAGGED = USAGE, "warning", PEERS, "at {site}, its entries end in runs of padding of different lengths"
    SCORED = USAGE, "advice", LAYER, "the loss at {site} has one target for each entry, and none for the other axis"
    DESCRIBED = USAGE, "advice", LAYER, "the layer at {site} takes it as a comment describes it"
    STEPPED = USAGE, "advice", LAYER, "the layer at {site} also runs one step at a time, with a batch of this size"
    STATE = USAGE, "advice", LAYER, "at {site}, it is as long as the state's batch axis"
    SUMMARISED = USAGE, "warning", PEERS, "{detail} removes the other axis, and the loss at {site} scores each entry"
    LAST_LEFT_OUT = USAGE, "warning", PEERS, "the loss at {site} leaves out the other axis's last step"
    PAIRED = USAGE, "warning", PEERS, "the loss at {site} pairs it with the targets' batch axis: {detail}"
    DRAWN = USAGE, "warning", PEERS, "it stacks entries that are drawn at random at {site}"
    LIBRARY = USAGE, "warning", PEERS, "the {detail} at {site} takes it as the batch"
    RANDOM_ROWS = USAGE, "warning", ANYWHERE, "its rows are picked at random at {site}"
    CONVOLUTION = USAGE, "advice", PEERS, "the convolution at {site} takes it as the batch"
    PADDED_SEQUENCES = USAGE, "warning", PEERS, "`pad_sequence` at {site} puts the {detail} along it"
    RUN_ALONG = USAGE, "advice", LAYER, "the layer at {site} runs along it, once it is padded"
    PADDED_FRAMES = USAGE, "advice", PEERS, "`pad_sequence` at {site} puts the {detail} along it, unless rows are time"
    OVERLAPPING = USAGE, "advice", PEERS, "at {site}, its many entries are overlapping windows of one series"
    CONFIRMED = USAGE, "warning", PEERS, "{detail}, and the comment at {site} agrees"
    COMMENT = HINT, "advice", PEERS, "a comment or docstring at {site} says so"
    LOADER = HINT, "advice", PEERS, "the `DataLoader` read at {site} puts its samples along it"
    ACROSS = HINT, "advice", PEERS, "the attention at {site} may be meant to run across it, as across a set"
    LONE_LENGTH = HINT, "advice", PEERS, "its size is called `{detail}` at {site}, though that may count samples"

    def __init__(self, strength: Strength, severity: Severity, reach: Reach, reason: str) -> None:
        self.strength, self.severity, self.reach, self.reason = strength, severity, reach, reason


@dataclass(frozen=True, slots=True)
class Claim:
    role: Role
    kind: Kind
    site: Site
    peers: frozenset[int] = frozenset()  # the serials of the axes that it stood beside
    detail: str = ""

    @property
    def strength(self) -> Strength:
        return self.kind.strength

    @property
    def holds_anywhere(self) -> bool:
        return self.kind.reach is ANYWHERE

    @property
    def is_padding(self) -> bool:
        return self.kind in (Kind.PADDING, Kind.PADDED_FRAMES)

    def explain(self) -> str:
        return self.kind.reason.format(site=self.site, detail=self.detail)


def resolve(claims: Sequence[Claim]) -> Claim | None:
    """The strongest claim, and of equals the earliest. It also speaks against the peers of those that agree."""
    claims = [claim for claim in claims if claim.kind.reach is not LAYER]
    if not claims:
        return None
    best = max(claims, key=lambda claim: (claim.strength, claim.holds_anywhere))
    agreeing = [each.peers for each in claims if each.role is best.role and each is not best and each.strength > HINT]
    return replace(best, peers=best.peers.union(*agreeing)) if agreeing else best
