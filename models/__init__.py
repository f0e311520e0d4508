"""Recurrent language models and a sequence classifier, written to be read and copied.

Read `text`, `batches`, `model`, `training` and `sampling`, in that order; the other modules are housekeeping.
"""

from .checkpoint import Epoch, Run, load, save
from .corpus import read_text
from .errors import PromptWarning, TrainerError, TrainerWarning
from .evaluation import Score, evaluate
from .model import LanguageModel, SequenceClassifier
from .sampling import generate
from .settings import Settings
from .text import Tokenizer, Vocabulary
from .training import train

__all__ = [
    "Epoch",
    "LanguageModel",
    "PromptWarning",
    "Run",
    "Score",
    "SequenceClassifier",
    "Settings",
    "Tokenizer",
    "TrainerError",
    "TrainerWarning",
    "Vocabulary",
    "evaluate",
    "generate",
    "load",
    "read_text",
    "save",
    "train",
]
