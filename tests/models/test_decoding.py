import json

import pytest
from rnnguard_models import Tokenizer, TrainerError, TrainerWarning, read_text
from rnnguard_models.corpus import SAMPLE_LYRICS

CHINESE = SAMPLE_LYRICS.read_text(encoding="utf-8").strip()
TRADITIONAL = "渡口的風輕輕地吹過我們的臉\n你說這個夏天不會再回來\n" * 20
ENGLISH = "I will wait for you beside the river tonight\n"
QUOTED = "“Follow me carefully,” he said, and his grey eyes shone.\n" * 50
FRENCH = "Le père et la mère étaient déjà dans la forêt quand le jour commençait.\n" * 50
APOSTROPHES = (ENGLISH * 5 + "and it’s late\n") * 10  # also valid GB18030, where ’s is one character


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "saved.txt").write_bytes(content)
        return tmp_path / "saved.txt"

    return saved


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "gb18030"])
@pytest.mark.filterwarnings("error", "ignore:read .* as (gb18030|utf_16_)")
def test_encoding_and_line_ends_do_not_change_the_tokens(saved, encoding, bom, newline):
    path = saved((bom + CHINESE.replace("\n", newline)).encode(encoding))
    assert Tokenizer("char").split(read_text(path)) == Tokenizer("char").split(CHINESE)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        pytest.param(CHINESE[:10], "gb18030", id="one line"),
        pytest.param(ENGLISH * 20 + CHINESE, "gb18030", id="English first"),
        pytest.param((ENGLISH * 40 + CHINESE[:1500]) * 10, "gb18030", id="English between"),
        pytest.param(CHINESE.replace("\n", "\n" + ENGLISH), "gb18030", id="bilingual"),
        pytest.param(TRADITIONAL, "big5", id="traditional"),
        pytest.param(QUOTED, "cp1252", id="quotes"),
        pytest.param(FRENCH, "cp1252", id="French"),
        pytest.param(FRENCH.replace("\n", "\r\n"), "cp1252", id="CRLF"),
        pytest.param(CHINESE, "utf_16_le", id="no BOM"),
    ],
)
def test_a_guess_is_read_and_announced(saved, text, encoding):
    with pytest.warns(TrainerWarning, match=rf"as {encoding} \(line \d+: .*--encoding"):
        assert read_text(saved(text.encode(encoding))) == text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_utf8_and_a_bom_are_taken_as_they_are_however_odd(saved, encoding):
    text = "# coding: cp1252\n" + "¯\\_(ツ)_/¯ ±§¶ \ufffd\n" * 20
    assert read_text(saved(text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("text", "encoding", "shown"),
    [(APOSTROPHES, "cp1252", "and it’s late"), (ENGLISH * 200 + "渡口\n" + ENGLISH * 99, "gb18030", "渡口")],
    ids=["apostrophes", "one Chinese word"],
)
def test_ambiguous_bytes_are_refused_until_the_encoding_is_named(saved, text, encoding, shown):
    path = saved(text.encode(encoding))
    with pytest.raises(TrainerError, match=rf"may be .*{encoding} \(line \d+: '{shown}'\).*--encoding"):
        read_text(path)
    assert read_text(path, encoding) == text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
@pytest.mark.parametrize("text", [CHINESE, QUOTED + "”", ENGLISH * 99 + "风"], ids=["Chinese", "quotes", "plain"])
def test_a_file_that_is_cut_short_never_passes_in_silence(saved, text, encoding, named):
    with pytest.raises(TrainerError if named else (TrainerError, TrainerWarning), match="--encoding"):
        read_text(saved(text.encode(encoding)[:-1]), encoding if named else None)


def test_stray_bytes_do_not_turn_utf8_into_cp1252(saved):
    path = saved("it’s late\n".encode() * 50 + "café au lait\n".encode("cp1252"))
    with pytest.raises(TrainerError, match=r"it is damaged, or not a text file.*--encoding"):
        read_text(path)
    with pytest.raises(TrainerError, match="line 51 is not valid utf-8"):
        read_text(path, "utf-8")


def test_train_resume_and_evaluate_take_an_encoding(cli, flags, saved, tmp_path):
    path, out = saved("река течёт под мостом\n".encode("cp1251") * 30), tmp_path / "run"
    options = ["train", "--out", out, *flags, "--corpus", path]
    assert cli(*options).exit_code == 2
    assert cli(*options, "--encoding=cp1251").exit_code == 0
    assert "epoch 3/3" in cli("train", "--out", out, "--resume", "--epochs=3").stdout
    result = cli("evaluate", out, path, "--encoding=cp1251", "--output-format=json")
    assert json.loads(result.stdout)["unknown_share"] == 0

    (copy := tmp_path / "copy.txt").write_text(path.read_text("cp1251"), "utf-8")
    assert "epoch 4/4" in cli("train", "--out", out, "--resume", "--epochs=4", "--corpus", copy).stdout


def test_the_commands_give_the_notice_on_stderr(cli, trained, saved):
    result = cli("evaluate", trained, saved(FRENCH.encode("cp1252")), "--output-format=json")
    assert json.loads(result.stdout)["tokens"] == 750
    (line,) = result.stderr.splitlines()
    assert line.startswith("notice: read ")


def test_an_encoding_needs_a_corpus(train):
    with pytest.raises(TrainerError, match="--encoding describes the file of --corpus"):
        train(corpus=None, encoding="gbk")
