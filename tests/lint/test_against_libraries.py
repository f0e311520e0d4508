"""Random expressions, both run and linted: where the linter states a size or a dtype, it is the real one."""

import random
import re
import warnings
from collections import Counter

import pytest
import torch

from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import HANDLERS
from rnnguard.lint.core.objects import unwrap

EXPRESSIONS = 3000  # for each library
PER_FILE = 100
MAX_DEPTH = 3

# `$x` is a tensor and `$a` an array, each a further expression; the other letters are in `CHOICES`.
CHOICES = {
    "d": ["0", "1", "-1", "2", "-2"],
    "n": ["1", "2", "3"],
    "s": ["(3,)", "(2, 3)", "(3, 3)", "(4, 2, 3)", "(4, 1, 3)", "(2, 3, 3)", "(1, 3)"],
    "c": ["1", "2", "0.5", "True"],
    "b": ["True", "False"],
    "o": ["+", "-", "*", "/", "//", "%", "**", ">", "=="],
    "i": ["0", "-1", ":", "1:", ":-1", "::2", "None", "...", "[0, 1]", "[1]"],
    "T": ["torch.float32", "torch.float64", "torch.long", "torch.int32", "torch.bool", "torch.uint8", "float"],
    "N": ["np.float32", "np.float64", "np.int64", "np.int32", "bool", "int", "float", "'float32'", "np.uint8"],
}
LEAVES = {
    "x": """torch.ones($s); torch.ones($s, dtype=$T); torch.randn($s); torch.randint(2, $s); torch.full($s, $c);
        torch.ones($s)[:9]; torch.arange(3); torch.arange(1, 7, 2); torch.eye(3);
        torch.tensor([[1, $c, 3]]); torch.LongTensor([[1, 0, 1]]); torch.Tensor([1, 2, 3]);
        torch.linspace(0, 1, 3); torch.randperm(3); torch.randint(2, $s, dtype=$T)""",
    "a": """np.ones($s); np.zeros($s, dtype=$N); np.ones($s, $N); np.random.rand(2, 3); np.random.randint(0, 2, $s);
        np.random.normal(0, 1, $s); np.arange(3); np.arange(3, dtype=$N); np.eye(3); np.eye(3, dtype=$N);
        np.array([[1, $c, 3]]); np.linspace(0, 1, 3); np.random.permutation(3); np.random.choice(3, 3)""",
}
SHARED = """($_ $o $_); ($_ $o $c); ($c $o $_); (-$_); (~$_); ($_ @ $_); $_[$i]; $_[$i, $i]; $_[$i, $i, $i]; $_.T;
    $_.reshape(-1, 3); $_.reshape(3, -1, 1); $_.reshape(-1); $_.flatten(); $_.squeeze(); $_.squeeze($d); $_.sum();
    $_.sum($d); $_.mean($d); $_.sum(axis=$d, keepdims=$b); $_.argmax($d); $_.cumsum($d); $_.clip(0, $c); $_.std($d);
    $_.swapaxes($d, $d); $_.round(); $_[$_ > 0]; ($_ & $c); (($_ > 0) | ($_ > 1)); $_[($_ > 0) & $_.any()]"""
FORMS = {
    "x": """$x.float(); $x.long(); $x.double(); $x.bool(); $x.byte(); $x.to($T); $x.type($T); $x.type_as($x); $x.to($x);
        $x.unsqueeze($d); $x.transpose($d, $d); $x.permute(2, 0, 1); $x.flatten($d); $x.repeat($n, $n, $n); $x.abs();
        $x.expand(2, -1, -1); $x.repeat_interleave($n, $d); $x.max($d)[0]; $x.max($d)[1]; $x.topk(1, $d)[1];
        $x.flip($d);
        $x.sort($d)[1]; $x.argsort($d); $x.chunk($n, $d)[-1]; $x.split($n, $d)[-1]; $x.unbind($d)[0]; $x.any($d);
        $x.unfold($d, 2, 1); $x.narrow($d, 0, 1); $x.softmax($d); $x.masked_fill($x > 0, $c); $x.new_zeros($s);
        $x.clamp(min=$c); $x.isnan(); $x.tril(); torch.zeros_like($x); torch.ones_like($x, dtype=$T); $x.norm(dim=$d);
        torch.cat([$x, $x], $d); torch.stack([$x, $x], $d); torch.vstack([$x, $x]); torch.hstack([$x, $x]);
        torch.where($x > 0, $x, $c); torch.add($x, $x); torch.from_numpy($a); torch.tensor($a); torch.FloatTensor($a);
        torch.as_tensor($a, dtype=$T); torch.tensor($x.tolist()); F.one_hot($x, 4); F.pad($x, (1, $n)); F.relu($x);
        nn.Linear(3, 5)($x); nn.Embedding(9, 3)($x); nn.Flatten()($x); nn.Conv1d($n, 4, $n, $n, $n)($x);
        nn.Conv1d($n, 4, $n, dilation=$n, padding='same')($x); nn.MaxPool1d($n, $n)($x); nn.AvgPool1d($n)($x);
        nn.MaxPool1d(2, 2, 0, 1, False, $b)($x); F.max_pool1d($x, $n); nn.AdaptiveAvgPool1d($n)($x);
        nn.GRU(3, 5, $n, batch_first=$b, bidirectional=$b)($x)[0]; nn.GRU(3, 5, $n, bidirectional=$b)($x)[1];
        nn.LSTM(3, 5, proj_size=$n)($x)[1][0]; nn.GRUCell(3, 5)($x); pad_sequence([$x, $x], $b);
        F.mse_loss($x, $x, reduction='none'); nn.L1Loss(reduce=$b)($x, $x)""",
    "a": """$a.astype($N); $a.transpose(); $a.transpose(2, 0, 1); $a.max($d); $a.min(axis=$d, keepdims=$b); $a.copy();
        $a.repeat($n, $d); $a.ravel(); $a.var(); np.expand_dims($a, $d); np.squeeze($a); np.sin($a); np.abs($a);
        np.sqrt($a); np.flip($a, $d); np.roll($a, 1, $d); np.moveaxis($a, $d, $d); np.where($a > 0, $a, $c);
        np.maximum($a, $c); np.divide($a, $a); np.power($a, $c); np.stack([$a, $a]); np.stack([$a, $a], axis=$d);
        np.stack([$a, $a], dtype=$N); np.concatenate([$a, $a], $d); np.concatenate([$a, $a], axis=None);
        np.vstack([$a, $a]); np.hstack([$a, $a]); np.column_stack([$a, $a]); np.array([$a, $a]); np.array($a, $N);
        np.array($a, ndmin=$n); np.asarray($a); np.float32($a); np.array_split($a, $n)[-1]; np.reshape($a, (-1, 1));
        np.array($a.tolist()); np.mean($a, $d, $N); np.lib.stride_tricks.sliding_window_view($a, 2, $d); $x.numpy()""",
}


def forms_in(text):
    return [form.strip() for form in text.split(";")]


def expression(draw, kind, depth):
    if kind in CHOICES:
        return draw.choice(CHOICES[kind])
    forms = forms_in(f"{FORMS[kind]};{SHARED.replace('$_', '$' + kind)}" if depth else LEAVES[kind])
    again = {}  # two operands mostly fit only if they are alike

    def filled(hole):
        if hole[1] in CHOICES or hole[1] not in again or draw.random() < 0.4:
            again[hole[1]] = expression(draw, hole[1], draw.randrange(depth or 1))
        return again[hole[1]]

    return re.sub(r"\$(\w)", filled, draw.choice(forms))


def valid_expressions(kind, prelude):
    draw, names, found = random.Random(0), {}, {}
    exec(prelude, names)
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        while len(found) < EXPRESSIONS:
            text = expression(draw, kind, MAX_DEPTH)
            try:
                result = eval(text, names)
                found[text] = tuple(result.shape), str(result.dtype).removeprefix("torch.")
            except (RuntimeError, ValueError, TypeError, IndexError, AttributeError, AssertionError, OverflowError):
                continue
    return found


@pytest.mark.parametrize("kind", ["x", "a"], ids=["torch", "numpy"])
def test_shapes_and_dtypes_are_the_real_ones(kind, linter, monkeypatch):
    real, seen = valid_expressions(kind, linter.prelude), {}
    monkeypatch.setitem(HANDLERS, "probe.see", lambda machine, call, name: seen.update([call.args]))
    lines = [f"probe.see({text!r}, {text})" for text in real]
    for start in range(0, len(lines), PER_FILE):
        linter.findings(linter.prelude + "import probe; nn.GRU(1, 1)\n" + "\n".join(lines[start : start + PER_FILE]))
    assert not linter.errors and seen.keys() == real.keys()

    wrong, stated = [], Counter()
    for text, (shape, dtype) in real.items():
        if isinstance(value := unwrap(seen[text]), Value):
            stated.update(shape=value.shape == shape, dtype=value.dtype == dtype)
            sizes = zip(value.shape, shape, strict=False)
            fits = value.rank == len(shape) and all(ours == its or not isinstance(ours, int) for ours, its in sizes)
            if not fits or value.dtype not in (None, dtype):
                wrong.append(f"{text} is {dtype} {shape}, not {value.dtype} {value.shape}")
    assert not wrong, "\n".join(sorted(wrong, key=len)[:40])
    assert stated["shape"] > 0.7 * EXPRESSIONS and stated["dtype"] > 0.3 * EXPRESSIONS
