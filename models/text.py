"""Text to tokens, tokens to numbers, and back."""

import functools
import itertools
import logging
import re
import tempfile
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from .errors import TrainerError

UNKNOWN = "<unk>"
UNKNOWN_ID = 0

TokenizerKind = Literal["jieba", "word", "char"]


@dataclass(frozen=True)
class Tokenizer:
    """Cuts text into Chinese words (`jieba`), space-separated words (`word`) or characters (`char`).

    Every line ends in one "\\n" token. With `letters_only` the text is prose instead: it is reduced to
    lower-case a-z, and one space stands between words, on a line and across lines alike.
    """

    kind: TokenizerKind = "jieba"
    letters_only: bool = False

    @property
    def separator(self) -> str:
        """The token that comes before the start of any text."""
        return " " if self.letters_only else "\n"

    def split(self, text: str) -> list[str]:
        """The tokens of a whole document. Blank lines and extra spaces count for nothing."""
        return list(self.stream([text]))

    def stream(self, pieces: Iterable[str]) -> Iterator[str]:
        """The same tokens, made as they are asked for, from a document that comes in pieces cut anywhere."""
        line_has_begun = False
        for text in _whole_words(pieces):
            text = unicodedata.normalize("NFC", text)
            if self.letters_only:
                text = re.sub("[^a-z]+", " ", text.lower())
            # With the space, the last line is always one that has not ended, and may go on in the next piece.
            for index, line in enumerate(f"{text} ".splitlines()):
                if index and line_has_begun:
                    line_has_begun = False
                    yield "\n"
                if words := " ".join(line.split()):
                    yield from self._cut(f" {words}" if line_has_begun else words)
                    line_has_begun = True
        if line_has_begun and not self.letters_only:
            yield "\n"

    def split_prompt(self, prompt: str) -> list[str]:
        """The tokens of an unfinished text, whose last line or word the model is to continue."""
        tokens = self.split(prompt)
        if not tokens:
            return []
        if self.letters_only:
            word_is_finished = not prompt[-1].isalpha()
        elif prompt.rstrip(" \t").endswith(("\n", "\r")):
            return tokens
        else:
            tokens.pop()  # the line has not ended yet
            word_is_finished = prompt[-1].isspace()
        return [*tokens, *self._cut(" ")] if word_is_finished else tokens

    def join(self, tokens: Iterable[str]) -> str:
        if self.kind == "word":
            return re.sub(" ?\n ?", "\n", " ".join(tokens))
        return "".join(tokens)

    def _cut(self, line: str) -> Iterable[str]:
        if self.kind == "jieba":
            return _load_jieba()(line)
        return line.split() if self.kind == "word" else line


def _whole_words(pieces: Iterable[str]) -> Iterator[str]:
    """The same text, cut only after white space, where no token and no accent reaches across."""
    waiting: list[str] = []
    for piece in pieces:
        if whole := re.match(r"(?s).*\s", piece):
            yield "".join([*waiting, whole.group()])
            waiting = [piece[whole.end() :]]
        else:
            waiting.append(piece)
    yield "".join(waiting)


def in_lists(tokens: Iterator[str], size: int) -> Iterator[list[str]]:
    while some := list(itertools.islice(tokens, size)):
        yield some


@functools.cache
def _load_jieba() -> Callable[[str], Iterator[str]]:
    with warnings.catch_warnings(action="ignore"):  # about jieba's own source, on newer Pythons
        import jieba

    jieba.setLogLevel(logging.WARNING)
    segmenter = jieba.Tokenizer()
    # Left alone, jieba trusts a cache with a fixed name in the folder that all users share.
    with tempfile.TemporaryDirectory() as segmenter.tmp_dir:
        segmenter.initialize()
    return segmenter.cut


class Vocabulary:
    """Numbers the tokens: `<unk>` is 0, the reserved tokens follow, and then the words."""

    def __init__(self, words: Iterable[str], reserved: Iterable[str] = ()) -> None:
        self.words, self.reserved = list(words), list(reserved)
        self.tokens = [UNKNOWN, *self.reserved, *self.words]
        self._ids = {token: index for index, token in enumerate(self.tokens)}
        if len(self._ids) != len(self.tokens):
            raise TrainerError("a vocabulary cannot hold the same token twice")

    @classmethod
    def build(cls, tokens: Iterable[str] | Mapping[str, int], min_count: int = 1, reserved: Sequence[str] = ()) -> Self:
        """From tokens, or from their counts. Commonest first, and ties by spelling, so their order does not matter."""
        counts = Counter(tokens)
        special = {UNKNOWN, *reserved}
        words = [word for word, count in counts.items() if count >= min_count and word not in special]
        return cls(sorted(words, key=lambda word: (-counts[word], word)), reserved)

    @property
    def first_word_id(self) -> int:
        """Every lower number is `<unk>` or reserved."""
        return 1 + len(self.reserved)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, UNKNOWN_ID) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[index] for index in ids]

    def __contains__(self, token: str) -> bool:
        return token in self._ids

    def __len__(self) -> int:
        return len(self.tokens)
