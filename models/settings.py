"""Everything that decides what a run learns, and the two presets."""

import math
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args

from .errors import TrainerError
from .model import NO_BIDIRECTIONAL, Cell, LanguageModel
from .text import Tokenizer, TokenizerKind

Precision = Literal["auto", "fp32", "bf16", "fp16"]


@dataclass(frozen=True)
class Settings:
    """The defaults are the `lyrics` preset. Impossible values are refused here, before any work is done."""

    preset: Literal["lyrics", "timemachine"] = "lyrics"

    # Text
    tokenizer: TokenizerKind = "jieba"
    letters_only: bool = False
    min_count: int = 2  # rarer tokens become <unk>
    max_tokens: int = 0  # use only the start of the corpus; 0 is all of it
    holdout: float = 0.1  # the share at the end of the corpus that is never trained on

    # Model
    cell: Cell = "gru"
    embedding: int = 192
    hidden: int = 192
    layers: int = 1
    one_hot: bool = False
    tied: bool = True
    dropout: float = 0.65
    input_dropout: float = 0.7
    weight_dropout: float = 0.0
    bidirectional: bool = False

    # Training
    batching: Literal["random", "sequential"] = "sequential"
    hide_rare: float = 0.8  # for an epoch, a word seen n times becomes <unk> with chance hide_rare / (hide_rare + n)
    batch_size: int = 16
    steps: int = 64  # tokens in a window: how far back a gradient reaches
    epochs: int = 11
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = 0.014
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    weight_decay: float = 1.0
    clip: float = 1.0  # the largest gradient norm; 0 is no clipping
    precision: Precision = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            _check_type(field.name, getattr(self, field.name), field.type)
        for name, (lowest, highest) in _RANGES.items():
            check_range(name, getattr(self, name), lowest, highest)
        if self.learning_rate == 0:
            raise TrainerError("--learning-rate must be above 0")
        if self.bidirectional:
            raise TrainerError(NO_BIDIRECTIONAL)
        if self.tied and self.one_hot:
            raise TrainerError("--tied shares the embedding matrix, and --one-hot has none")
        if self.tied and self.embedding != self.hidden:
            raise TrainerError(f"--tied needs --embedding ({self.embedding}) to equal --hidden ({self.hidden})")

    @classmethod
    def from_preset(cls, preset: str = "lyrics", **chosen: Any) -> Self:
        """A preset with some settings changed. Its other values give way where they would clash with those."""
        check_names(chosen)
        values = {"preset": preset, **PRESETS.get(preset, {}), **chosen}
        hidden = values.get("hidden", cls.hidden)
        if "tied" not in chosen and (chosen.get("one_hot") or chosen.get("embedding", hidden) != hidden):
            values["tied"] = False
        if values.get("tied", cls.tied) and "embedding" not in chosen:
            values["embedding"] = hidden
        if chosen.get("one_hot") and "input_dropout" not in chosen:
            values["input_dropout"] = 0.0  # it would erase whole tokens
        if chosen.get("optimizer") == "sgd":  # the presets' rate and decay are on AdamW's scale
            values |= {"learning_rate": 1.0, "weight_decay": 0.0} | chosen
        return cls(**values)

    def build_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenizer, self.letters_only)

    def build_model(self, vocab_size: int) -> LanguageModel:
        return LanguageModel(
            vocab_size,
            cell=self.cell,
            embedding=self.embedding,
            hidden=self.hidden,
            layers=self.layers,
            one_hot=self.one_hot,
            tied=self.tied,
            dropout=self.dropout,
            input_dropout=self.input_dropout,
            weight_dropout=self.weight_dropout,
        )


PRESETS: dict[str, dict[str, Any]] = {
    "lyrics": {},
    "timemachine": {
        "tokenizer": "char",
        "letters_only": True,
        "min_count": 1,
        "cell": "lstm",
        "embedding": 64,
        "hidden": 256,
        "tied": False,
        "dropout": 0.15,
        "input_dropout": 0.0,
        "weight_dropout": 0.2,
        "hide_rare": 0.0,
        "batch_size": 32,
        "epochs": 28,
        "learning_rate": 0.01,
        "weight_decay": 0.2,
    },
}

MAX_SEED = 2**32 - 1
_RANGES = {
    "min_count": (1, math.inf),
    "max_tokens": (0, math.inf),
    "holdout": (0, 0.9),
    "hidden": (1, 8192),
    "embedding": (1, 8192),
    "layers": (1, 16),
    "dropout": (0, 0.99),
    "input_dropout": (0, 0.99),
    "weight_dropout": (0, 0.99),
    "hide_rare": (0, 100),
    "batch_size": (1, 65536),
    "steps": (1, 65536),
    "epochs": (1, math.inf),
    "learning_rate": (0, math.inf),
    "weight_decay": (0, math.inf),
    "clip": (0, math.inf),
    "seed": (0, MAX_SEED),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_names(chosen: dict[str, Any]) -> None:
    if unknown := chosen.keys() - {field.name for field in fields(Settings)}:
        raise TrainerError(f"there is no setting called {min(unknown)!r}")


def check_range(name: str, value: float, lowest: float, highest: float = math.inf) -> None:
    if not lowest <= value <= highest or value == math.inf:
        allowed = f"{lowest} or more" if highest == math.inf else f"between {lowest} and {highest}"
        raise TrainerError(f"{flag(name)} must be {allowed}, not {value}")


def _check_type(name: str, value: object, expected: Any) -> None:
    if choices := get_args(expected):
        if value not in choices:
            raise TrainerError(f"the {name} must be one of {', '.join(choices)}, not {value!r}")
    elif not isinstance(value, (int, float) if expected is float else expected):
        raise TrainerError(f"{flag(name)} must be of type {expected.__name__}, not {value!r}")
