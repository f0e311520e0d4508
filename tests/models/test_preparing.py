"""A corpus is read in pieces. Wherever they are cut, the result is that of reading it whole."""

import hashlib
import json
import re
import tracemalloc
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rnnguard_models import Tokenizer, TrainerError, Vocabulary, decoding, evaluate, load, numbering, read_text
from rnnguard_models.preparing import CorpusFile, start_run

SPACES = [" ", "  ", "\t", "\n", "\r", "\r\n", "\n\n", "\x0c", "\x1f", "\x85", "\u2000", "\u2028", "\u3000"]
COMPOSING = ["e", "\u0301", "\u0323", "\u1100", "\u1161", "\u11a8", "İ", "Σ", "\u212a"]
WORDS = ["我们", "海", "边", "月亮", "。", "It's", "a", "3.5%", "<unk>", '"', "\\", "😀", "\ufeff"]
texts = st.lists(st.sampled_from(SPACES + COMPOSING + WORDS), max_size=40).map("".join)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def read_whole(tokenizer, text):
    """The tokens that existing checkpoints were made from."""
    text = unicodedata.normalize("NFC", text)
    if tokenizer.letters_only:
        return list(tokenizer._cut(" ".join(re.findall("[a-z]+", text.lower()))))
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [token for line in lines if line for token in (*tokenizer._cut(line), "\n")]


@pytest.mark.parametrize("letters_only", [False, True])
@pytest.mark.parametrize("kind", ["char", "word", "jieba"])
@seeded
@given(
    text=texts,
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gb18030"]),
    piece=st.integers(1, 40),
    chunk=st.integers(1, 9),
    max_tokens=st.just(0) | st.integers(8, 40),
    min_count=st.integers(1, 2),
)
def test_tokens_vocabulary_and_digest_do_not_depend_on_the_cuts(
    tmp_path_factory, kind, letters_only, text, encoding, piece, chunk, max_tokens, min_count
):
    text = "a b a b a b " + text
    (path := tmp_path_factory.getbasetemp() / "cut.txt").write_bytes(text.encode(encoding))
    chosen = {"tokenizer": kind, "letters_only": letters_only, "max_tokens": max_tokens, "min_count": min_count}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "PIECE", piece)
        patch.setattr(numbering, "CHUNK", chunk)
        run, data = start_run(CorpusFile(path, encoding), chosen | {"hidden": 1, "steps": 1, "holdout": 0.25})

    tokens = read_whole(run.tokenizer, text)[: max_tokens or None]
    cut = int(len(tokens) * 0.75)
    vocabulary = Vocabulary.build(tokens[:cut], min_count)
    assert run.digest == hashlib.sha256(json.dumps(tokens).encode()).hexdigest()
    assert run.vocabulary.tokens == vocabulary.tokens
    assert data.training.tolist() == vocabulary.encode(tokens[:cut])
    assert data.held_out.tolist() == vocabulary.encode(tokens[cut:])


@pytest.mark.parametrize("letters_only", [False, True])
@seeded
@given(pieces=st.lists(texts.map(lambda text: text[:4])))
def test_pieces_may_be_blank_or_empty(letters_only, pieces):
    tokenizer = Tokenizer("char", letters_only)
    assert list(tokenizer.stream(pieces)) == read_whole(tokenizer, "".join(pieces))


@pytest.mark.parametrize("piece", [1, 2, 3, 7])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_detection_and_its_errors_do_not_depend_on_the_cuts(tmp_path, monkeypatch, encoding, piece):
    monkeypatch.setattr(decoding, "PIECE", piece)
    text, path = "\ufeff渡口的风\r\n" * 9 + "河水", tmp_path / "text.txt"
    content = text[encoding == "utf-16" :].encode(encoding)  # that codec writes the first BOM itself
    path.write_bytes(content)
    assert read_text(path) == text[1:]
    path.write_bytes(content[:-1])
    with pytest.raises(TrainerError, match="--encoding"):
        read_text(path)
    path.write_bytes(content + b"\xff\xdc\xff\xdc")
    with pytest.raises(TrainerError, match="line 10 "):
        read_text(path, encoding)


@pytest.mark.parametrize("encoding", ["utf-16", "UTF32"])
def test_a_named_encoding_needs_no_bom(tmp_path, encoding):
    (path := tmp_path / "text.txt").write_bytes("河水".encode(encoding).removeprefix("".encode(encoding)))
    assert read_text(path, encoding) == "河水"


def test_max_tokens_stops_the_tokenizer(tmp_path, monkeypatch):
    (path := tmp_path / "long.txt").write_text("one two\n" * 100_000)
    lines = []
    monkeypatch.setattr(Tokenizer, "_cut", lambda self, line: lines.append(line) or line.split())
    _, data = start_run(CorpusFile(path), {"max_tokens": 99, "holdout": 0})
    assert (len(data.training), len(lines)) == (99, 33)


def test_max_tokens_may_exceed_any_length(corpus):
    assert (
        len(start_run(CorpusFile(corpus), {"tokenizer": "word", "max_tokens": 10**30, "holdout": 0})[1].training) == 210
    )


@pytest.mark.parametrize("end", ["\n", "\r", " "], ids=["lines", "old line ends", "one line"])
def test_a_corpus_is_held_only_as_its_bytes_and_its_numbers(tmp_path, monkeypatch, end):
    content = f"a smile 😀 widens a string{end}".encode() * 10_000
    (path := tmp_path / "long.txt").write_bytes(content)
    for limit, value in {"corpus.MAX_BYTES": len(content), "decoding.PIECE": 999, "numbering.CHUNK": 999}.items():
        monkeypatch.setattr(f"rnnguard_models.{limit}", value)
    source, chosen = CorpusFile(path), {"tokenizer": "char", "hidden": 1}
    start_run(source, chosen | {"max_tokens": 99})  # for its imports
    tracemalloc.start()
    try:
        start_run(source, chosen)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6 * len(content)


def test_a_text_in_pieces_scores_as_it_does_whole(trained, corpus):
    run, text = load(trained), corpus.read_text()
    assert evaluate(run, iter(text)) == evaluate(run, text)


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal(cli, flags, corpus, tmp_path, monkeypatch, terminal):
    monkeypatch.setattr("rich.console.Console.is_terminal", terminal)
    monkeypatch.setenv("TERM", "xterm")
    for label, command in {
        "reading": ["train", "--out", tmp_path, *flags],
        "scoring": ["evaluate", tmp_path, corpus],
    }.items():
        result = cli(*command)
        assert label not in result.stdout
        assert label in result.stderr if terminal else result.stderr == ""
