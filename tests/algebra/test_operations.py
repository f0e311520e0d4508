"""Each operation's rule, against the operation itself."""

import inspect
import itertools
import os
from collections import defaultdict
from operator import attrgetter
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

import rnnguard
from rnnguard.algebra import ops
from rnnguard.algebra.axes import fresh, size_of
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.origins import Created, Padding, ResultOf
from rnnguard.algebra.sizes import multiply, symbol
from rnnguard.algebra.values import Value
from rnnguard.runtime.session import session
from rnnguard.runtime.state.sites import SourceSite

with torch.random.fork_rng(devices=[]), torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_methods_invocations import op_db

ROUNDS = int(os.environ.get("RNNGUARD_FUZZ_ROUNDS", "300"))
HERE = SourceSite("here.py", (1, 1, 0, 0))


def followed(name, *args, **kwargs):
    context = ops.Context(ops.canonical(name), HERE, lambda event: False)
    options = {key: session.table.abstract(each) for key, each in kwargs.items()}
    return ops.apply(context, [session.table.abstract(each) for each in args], options)


def table_name(name):
    return ops.canonical(name.replace("linalg.", "linalg_").replace("fft.", "fft_").rpartition(".")[2])


X, MASK = torch.rand(2, 3, 5), torch.rand(2, 3, 5) < 0.5

# Calls of the operations that op_db lacks, or reaches through a wrapper with other arguments.
OWN_SAMPLES = [
    (torch.Tensor.__and__, MASK, MASK[0]),
    (torch.Tensor.__invert__, MASK),
    (torch.Tensor.as_subclass, X, torch.Tensor),
    (torch.Tensor.copy_, X.clone(), X[0]),
    (torch.Tensor.cpu, X),
    (torch.Tensor.detach, X),
    (torch.Tensor.new, X, 4, 7),
    (torch.Tensor.requires_grad_, X.clone()),
    (torch.Tensor.share_memory_, X.clone()),
    (torch.Tensor.type, X, torch.int64),
    (torch.Tensor.type_as, X, MASK),
    (torch.as_tensor, X),
    (torch.asarray, X),
    (torch.einsum, "...f,gf->g...", X, X[0]),
    (torch.einsum, "btf,bsf", [X, X[:, :2]]),
    (torch.randint, 9, (4, 7)),
    (torch.rand, 4, 7),
    (torch.randperm, 7),
    (torch.tensor, X),
    (torch.where, MASK[0], X, 0),
    (torch._C._nn.pad_sequence, [X[0], X[1, :2]], True),
    (torch._pad_packed_sequence, X[0], torch.tensor([2, 1]), False, 0.0, 2),
    (F.dropout1d, X),
    (F.logsigmoid, X),
    (F.lp_pool1d, X, 2, 2),
    (F.lp_pool2d, X, 2, 2),
]
SAMPLES = defaultdict(list)  # a name in the table -> its real functions, each with a source of calls
for function, *args in OWN_SAMPLES:
    SAMPLES[ops.canonical(function.__name__)].append((function, [(args, {})]))
# These have another `__name__`, return nothing, or need a GPU.
for name, function, *args in [
    ("data", attrgetter("data"), X),
    ("pos", torch.Tensor.__pos__, X),
    ("truediv", torch.Tensor.__truediv__, X[0], X),
    ("floordiv", torch.Tensor.__floordiv__, X, X[0]),
    ("setitem", lambda x, index, value: x.__setitem__(index, value) or x, X.clone(), 0, X[1]),
    ("setitem", lambda x, index, value: x.__setitem__(index, value) or x, X.clone(), slice(1), 0),
    ("cuda", torch.Tensor.clone, X),
    ("pin_memory", torch.Tensor.clone, X),
]:
    SAMPLES[name].append((function, [(args, {})]))


def calls_from(info):
    dtypes = info.supported_dtypes("cpu")
    samples = info.sample_inputs("cpu", torch.float32 if torch.float32 in dtypes else min(dtypes, key=str))
    for sample in itertools.islice(samples, 60):
        yield [sample.input, *sample.args], sample.kwargs


for info in op_db:
    is_another = info.name.startswith(("masked.", "sparse.", "linalg.mat")) or info.name in (
        "where",
        "einsum",
        "randint",
    )
    if info.supported_dtypes("cpu") and not is_another:
        for form in (info, *info.aliases):
            SAMPLES[table_name(form.name)].append((form.op, calls_from(info)))


def has_the_real_sizes(predicted, real):
    """False if nothing is predicted. A wrong prediction fails."""
    if predicted is None:
        return False
    if not isinstance(predicted, Value):
        return sum(has_the_real_sizes(*pair) for pair in zip(predicted, real, strict=True)) > 0
    assert len(predicted.shape) == real.dim()
    assert all(ours in (None, theirs) for ours, theirs in zip(predicted.shape, real.shape, strict=True))
    return True


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ops.OPERATIONS)
def test_an_operation_is_followed_to_the_real_sizes(name):
    is_followed = [
        has_the_real_sizes(followed(name, *args, **kwargs), function(*args, **kwargs))
        for function, calls in SAMPLES[name]
        for args, kwargs in calls
    ]
    assert any(is_followed)


def test_torch_has_every_name():
    homes = (torch, torch.Tensor, F, torch._C._nn, torch._C._fft, torch._C._linalg, torch._C._special)
    assert ops.OPERATIONS.keys() <= {ops.canonical(name) for home in homes for name in dir(home)}


def test_a_reflected_operator_is_not_taken_for_its_namesake():
    assert [ops.canonical(name) for name in ("__rand__", "rand", "__rmatmul__")] == ["and", "rand", "rmatmul"]


def test_a_symbolic_size_is_chunked():
    n = symbol("n")
    parts = ops.apply(ops.Context("chunk", HERE, lambda event: False), [Value.of_shape([5, multiply(2, n)]), 2, 1], {})
    assert [part.shape for part in parts] == [(5, n)] * 2


def test_a_fault_in_an_operation_is_not_taken_for_an_unknown_result(monkeypatch):
    def misspelt(context: ops.Context, input: Value):
        return input.dimz

    monkeypatch.setitem(ops.OPERATIONS, "relu", misspelt)
    with pytest.raises(AttributeError):
        followed("relu", X)


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [((X, 0), {}), ((X, 0, 1, 2), {}), ((X, 0, 1), {"dim": 2}), (([1], 0, 1), {}), ((X, 0), {"dim1": "time"})],
)
def test_a_call_that_does_not_fit_the_signature_is_unknown(args, kwargs):
    assert followed("transpose", X, 0, dim1=1).shape == (3, 2, 5)
    assert followed("transpose", *args, **kwargs) is None


def odd_argument(chance, depth=0):
    """Anything that either front end may pass, whether or not torch would take it."""
    sizes = [0, 1, 1, 2, 3, None, symbol("n")]
    match chance.randrange(10 if depth < 2 else 8):
        case 0 | 1 | 2:
            dims = [fresh(chance.choice(sizes), chance.choice([None, *Role])) for _ in range(chance.randrange(5))]
            origin, dtype = chance.choice([None, *Created, *ResultOf, *Padding]), chance.choice([None, "bool", "int64"])
            return Value(dims, origin=origin, dtype=dtype)
        case 3 | 4 | 5:
            return chance.choice([-4, -2, -1, 0, *sizes])
        case 6:
            return chance.choice([object(), Value(None), True, False, 2.5, ..., "ab,bc->ac", "a...", range(2), {}])
        case 7:
            return slice(*chance.choices([None, None, -1, object(), *sizes], k=3))
    return chance.choice([list, tuple])(odd_argument(chance, depth + 1) for _ in range(chance.randrange(4)))


@pytest.mark.parametrize("name", ops.OPERATIONS)
def test_no_arguments_make_an_operation_raise(name):
    chance, context = Random(name), ops.Context(name, HERE, lambda event: False)
    keywords = [*inspect.signature(ops.OPERATIONS[name]).parameters, "axis"]
    for _ in range(ROUNDS):
        tensors = [Value.of_shape(chance.choices([1, 2, 3], k=chance.randrange(4))) for _ in range(chance.randrange(4))]
        args = tensors + [odd_argument(chance) for _ in range(chance.randrange(4))]
        kwargs = {key: odd_argument(chance) for key in chance.sample(keywords, chance.choice([0, 0, 1]))}
        assert isinstance(ops.apply(context, args, kwargs), Value | tuple | list | None)


def coordinates(shape):
    """One tensor for each axis, holding each entry's index along that axis."""
    return [each.contiguous().double() for each in torch.meshgrid(*map(torch.arange, shape), indexing="ij")]


def assert_axes_are_where_claimed(shape, program):
    """If an axis is said to be at some place, its index must vary along that place and no other."""
    claims = 0
    for position, indices in enumerate(coordinates(shape)):
        with rnnguard.watch():
            track = session.table.value_of(indices).dims[position][0].track
            result = program(indices)
            dims = session.table.value_of(result).dims
        assert tuple(map(size_of, dims)) == result.shape
        axes = [axis for dim in dims for axis in dim]
        unfolded = result.reshape([axis.size for axis in axes])
        for at in (at for at, axis in enumerate(axes) if axis.track is track and unfolded.numel()):
            rows = unfolded.movedim(at, 0).reshape(axes[at].size, -1)
            assert torch.allclose(rows, rows[:, :1].expand_as(rows)), (position, at)
            assert len(rows) == 1 or shape[position] == 1 or not torch.allclose(rows[:1], rows), (position, at)
            claims += 1
    return claims


def filled(x):
    buffer = torch.zeros(x.shape[1], x.shape[0], x.shape[2])
    for t in range(x.shape[1]):
        buffer[t] = x[:, t]
    return buffer


PROGRAMS = {
    "transpose": (3, lambda x: x.transpose(0, 2)),
    "permute": (3, lambda x: x.permute(1, 2, 0)),
    "movedim": (3, lambda x: x.movedim((0, 1), (2, 0))),
    "mT": (3, lambda x: x.mT),
    "in place": (3, lambda x: x.clone().transpose_(0, 1).unsqueeze_(0).mul_(2)),
    "fold and unfold": (3, lambda x: x.reshape(x.shape[0] * x.shape[1], x.shape[2]).view(x.shape)),
    "flatten": (3, lambda x: x.transpose(0, 1).flatten(0, 1)),
    "unflatten": (3, lambda x: x.flatten(1).unflatten(1, x.shape[1:])),
    "scramble": (1, lambda x: x.view(x.shape[1], x.shape[0], x.shape[2])),
    "index": (2, lambda x: x[:, -1]),
    "slices": (3, lambda x: x[::2, None, ..., :2]),
    "separated indices": (1, lambda x: x[torch.tensor([0, 0]), :, torch.tensor([0, 0])]),
    "index_select": (2, lambda x: x.index_select(1, torch.tensor([0, 0, 0, 0]))),
    "gather": (2, lambda x: x.gather(1, torch.zeros(x.shape[0], 1, x.shape[2], dtype=torch.long))),
    "unbind and stack": (3, lambda x: torch.stack(x.unbind(1))),
    "loop": (3, lambda x: torch.stack(list(x), dim=2)),
    "split and cat": (3, lambda x: torch.cat(x.split(1, dim=1), dim=1)),
    "cat": (3, lambda x: torch.cat([x, x])),
    "chunk": (3, lambda x: x.chunk(2, dim=2)[0]),
    "repeat": (3, lambda x: x.repeat(2, 3, 1, 2)),
    "repeat_interleave": (3, lambda x: x.repeat_interleave(2, dim=0)),
    "expand": (3, lambda x: x[:, None].expand(-1, 4, -1, -1)),
    "sum": (2, lambda x: x.sum(1)),
    "max": (2, lambda x: x.max(0, keepdim=True).values),
    "broadcast": (3, lambda x: torch.zeros(4, 1, 1, 1) + x),
    "linear": (2, lambda x: F.linear(x, torch.ones(4, x.shape[2]).double())),
    "bmm": (2, lambda x: torch.bmm(x.mT, torch.ones(*x.shape[:2], 4).double())),
    "einsum": (2, lambda x: torch.einsum("btf,fg->tgb", x, torch.ones(x.shape[2], 4).double())),
    "embedding": (3, lambda x: F.embedding(x.long(), torch.arange(9.0)[:, None].expand(9, 2))),
    "convolution": (2, lambda x: F.conv1d(x, torch.ones(4, x.shape[1], 1).double())),
    "pooling": (2, lambda x: F.adaptive_avg_pool1d(x, 1)[..., 0]),
    "einops": (3, lambda x: pytest.importorskip("einops").rearrange(x, "a b c -> (c a) b")),
    "buffer": (2, filled),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_axes_go_where_the_entries_go(name):
    expected, program = PROGRAMS[name]
    assert assert_axes_are_where_claimed((3, 5, 7), program) >= expected
    for shape in [(3, 3, 3), (2, 2, 5), (1, 5, 3), (3, 1, 3), (3, 5, 1), (0, 5, 3)]:
        try:
            program(coordinates(shape)[0])
        except (RuntimeError, IndexError):
            continue
        assert_axes_are_where_claimed(shape, program)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 4), min_size=2, max_size=4), st.integers())
def test_chains_of_reshapes_never_misplace_an_axis(shape, seed):
    def program(x):
        choices = Random(seed)
        for _ in range(4):
            x = x.permute(choices.sample(range(x.dim()), x.dim())) if choices.random() < 0.4 else x
            sizes = choices.sample(shape, len(shape))
            at = choices.randrange(len(sizes))
            x = x.reshape(*sizes[:at], -1, *sizes[at + choices.randint(1, 2) :])
        return x

    assert_axes_are_where_claimed(shape, program)
