"""Whether a file names one of torch's sequence layers, or something else that the rules start from."""

import re

from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import roles_of_names
from rnnguard.lint.project import tokens

_RECURRENT = ("LSTM", "GRU", "RNN", "LSTMCell", "GRUCell", "RNNCell", "pack_padded_sequence")
_BLOCKS = ("MultiheadAttention", "TransformerEncoderLayer", "TransformerDecoderLayer", "scaled_dot_product_attention")
_STACKS = ("Transformer", "TransformerEncoder", "TransformerDecoder")  # many people's own classes have these names
_ALL = (*_RECURRENT, *_BLOCKS, *_STACKS)
FAMILIES = ("Auto", "Bert", "DistilBert", "Roberta", "XLMRoberta", "Albert", "Electra", "DebertaV2", "GPT2")
TEXT_ENCODERS = [f"{family}Model" for family in FAMILIES]
CAUSAL_MODELS = ("ForCausalLM", "LMHeadModel")
_SIGNS: tuple[str, ...] = (
    "LSTM",
    "GRU",
    "RNN",
    "pack_padded",
    "Multihead",
    "Transformer",
    "dot_product",
    "rnnguard",
    "getattr",
)
_SIGNS += ("oftmax", "tanh", "Tanh", "igmoid", "hidden", ".view(", ".reshape(", "transformers")
_TELLING = frozenset(name.encode() for name in (*_RECURRENT, *_BLOCKS))
_MODULES = ("nn", "F", "functional")
_ATTRIBUTE = re.compile(rf"\.\s*+({'|'.join(_ALL)})\b")
_LOOKUP = re.compile(r"getattr\s*+\(\s*+([\w.]+)\s*+,")
_SOFTMAX = re.compile(r"(?<![lL]og)(?<!log_)[sS]oftmax\s*+\(")
_PRODUCT = re.compile(r"(?:matmul|bmm|einsum)\s*+\(|[\w)\]][ ]*+@")
_GATE = re.compile(r"[tT]anh\(|[sS]igmoid\(|cat\(")
_CELL = re.compile(
    r"def (?:forward|step)\(self,[^,)]++,(?:[^,)]++,)*? *+(?:h|hx|h_?prev|prev_h\w*|hidden|states?) *+[,):=]"
)
_STEPPING = re.compile(r"for (\w++) in range\([^\n]*+\n(?:[^\n]*+\n){0,5}?[^\n]*?\[(?::, ?\1|t)\b|\.unbind\([^\n]*:\n")
_SIZES_READ = re.compile(r"\n\s++\(?(\w++(?:, ?\w++){2,4})\)? = [\w.]+\.(?:shape|size\(\))")
_RESHAPE = re.compile(r"\.(?:view|reshape)\(\(?([^()]*+)\)")
_LONGEST_METHOD = 3000  # characters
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
            elif library == "transformers" and (name in TEXT_ENCODERS or name.endswith((*CAUSAL_MODELS, "Trainer"))):
                self.imported.add(alias)
            elif library == "rnnguard" and name != "*":
                self.imported.add(alias.partition(".")[0])
        self._has_torch = any(not each.level and (each.package or each.name).startswith("torch") for each in imports)
        self.are_used = bool(self.imported) or self._reads_from_module(code) or self.writes_layer(code)

    def _note_from_torch(self, code: str, name: str, alias: str) -> None:
        if name == "*":
            self.imported.update(each for each in _ALL if each in code)
        elif name in _ALL:
            self.imported.add(alias)
        else:
            self._modules.add(alias.rpartition(".")[2])
            if name in ("nn", "torch.nn"):
                self._layer_modules.add(alias.rpartition(".")[2])

    def writes_layer(self, code: str) -> bool:
        """Whether it may hold attention or a recurrence that is written out. Only following it can tell."""
        attends = self._has_torch and "oftmax" in code and _SOFTMAX.search(code) and _PRODUCT.search(code)
        return bool(attends) or self.writes_cell(code) or (self._has_torch and _exchanges_sizes(code))

    def writes_cell(self, code: str) -> bool:
        return self._has_torch and bool((_CELL.search(code) or _STEPPING.search(code)) and _GATE.search(code))

    def are_in(self, statement: str, words: set[bytes]) -> bool:
        return self.are_used and (not _TELLING.isdisjoint(words) or self._reads_from_module(statement))

    def _reads_from_module(self, code: str) -> bool:
        for found in _ATTRIBUTE.finditer(code):
            owner = _LAST_WORD.search(code, max(found.start() - _LONGEST_OWNER, 0), found.start())
            if found[1] in _RECURRENT or (owner and owner[1] in self._modules):
                return True
        return any(owner.rpartition(".")[2] in self._layer_modules for owner in _LOOKUP.findall(code))


def _exchanges_sizes(code: str) -> bool:
    """A module reads the sizes of a batch of sequences, and writes two of them into a reshape the other way round."""
    for read in _SIZES_READ.finditer(code) if "def forward" in code else ():
        names = read[1].replace(" ", "").split(",")
        if Role.TIME in roles_of_names(names):
            for reshape in _RESHAPE.finditer(code, read.end(), read.end() + _LONGEST_METHOD):
                order = [names.index(each) for each in reshape[1].replace(" ", "").split(",") if each in names]
                if order != sorted(order):
                    return True
    return False


def may_name_layer(text: str) -> bool:
    """A quick test that never says no wrongly, so that most files need not be split into tokens."""
    return any(sign in text for sign in _SIGNS)


def names_layer(text: str) -> bool:
    code = tokens.bare(text)
    return LayerNames(code, list(tokens.imports(code))).are_used
