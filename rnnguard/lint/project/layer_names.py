"""Whether a file names one of torch's sequence layers, or something else that the rules start from."""

import re

from rnnguard.lint.project import tokens

_RECURRENT = ("LSTM", "GRU", "RNN", "LSTMCell", "GRUCell", "RNNCell", "pack_padded_sequence")
_BLOCKS = ("MultiheadAttention", "TransformerEncoderLayer", "TransformerDecoderLayer", "scaled_dot_product_attention")
_STACKS = ("Transformer", "TransformerEncoder", "TransformerDecoder")  # many people's own classes have these names
_ALL = (*_RECURRENT, *_BLOCKS, *_STACKS)
_SIGNS = ("LSTM", "GRU", "RNN", "pack_padded", "Multihead", "Transformer", "dot_product", "rnnguard", "getattr")
_TELLING = frozenset(name.encode() for name in (*_RECURRENT, *_BLOCKS))
_MODULES = ("nn", "F", "functional")
_ATTRIBUTE = re.compile(rf"\.\s*+({'|'.join(_ALL)})\b")
_LOOKUP = re.compile(r"getattr\s*+\(\s*+([\w.]+)\s*+,")
_LAST_WORD = re.compile(r"\b(\w+)\s*$")
_LONGEST_OWNER = 100  # characters


class LayerNames:
    """Of one file, given as `tokens.bare` leaves it."""

    def __init__(self, code: str, imports: list[tokens.Import]) -> None:
        self.imported: set[str] = set()  # the names that its imports give to layers, and to rnnguard and its parts
        self._modules = set(_MODULES)
        self._layer_modules = {"nn"}
        for level, package, name, alias in imports:
            library = "" if level else (package or name).partition(".")[0]
            if library == "torch":
                self._note_from_torch(code, name, alias)
            elif library == "rnnguard" and name != "*":
                self.imported.add(alias.partition(".")[0])
        self.are_used = bool(self.imported) or self._reads_from_module(code)

    def _note_from_torch(self, code: str, name: str, alias: str) -> None:
        if name == "*":
            self.imported.update(each for each in _ALL if each in code)
        elif name in _ALL:
            self.imported.add(alias)
        else:
            self._modules.add(alias.rpartition(".")[2])
            if name in ("nn", "torch.nn"):
                self._layer_modules.add(alias.rpartition(".")[2])

    def are_in(self, statement: str, words: set[bytes]) -> bool:
        return self.are_used and (not _TELLING.isdisjoint(words) or self._reads_from_module(statement))

    def _reads_from_module(self, code: str) -> bool:
        for found in _ATTRIBUTE.finditer(code):
            owner = _LAST_WORD.search(code, max(found.start() - _LONGEST_OWNER, 0), found.start())
            if found[1] in _RECURRENT or (owner and owner[1] in self._modules):
                return True
        return any(owner.rpartition(".")[2] in self._layer_modules for owner in _LOOKUP.findall(code))


def may_name_layer(text: str) -> bool:
    """A quick test that never says no wrongly, so that most files need not be split into tokens."""
    return any(sign in text for sign in _SIGNS)


def names_layer(text: str) -> bool:
    code = tokens.bare(text)
    return LayerNames(code, list(tokens.imports(code))).are_used
