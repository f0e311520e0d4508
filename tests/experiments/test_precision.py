"""`verify` tells a small influence from rounding, noise and a quantizer's scale."""

import copy

import pytest
import torch
from jaxtyping import Float32
from torch import Tensor, nn

import rnnguard
from rnnguard import ShapeError, UsageError, verify

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning", "ignore::FutureWarning")


class Forecast(nn.Module):
    def __init__(self, batch_first, finish=lambda last, change: last + change):
        super().__init__()
        self.lstm, self.head, self.finish = nn.LSTM(1, 16, batch_first=batch_first), nn.Linear(16, 1), finish

    def forward(self, x):
        return self.finish(x[:, -1], self.head(self.lstm(x - x[:, :1])[0][:, -1]))


def series(level=0.0, dtype=torch.float32):
    return (level + torch.randn(8, 20, 1, dtype=torch.float64).cumsum(1)).to(dtype)


def tell_apart(build, x, **options):
    verify(build(True), x, inputs="batch time", **options)
    with pytest.raises(ShapeError) as raised:
        verify(build(False), x, inputs="batch time", **options)
    return raised.value.finding


@pytest.mark.parametrize(
    ("level", "dtype"),
    [
        (3e4, torch.float32),
        (1e7, torch.float32),
        (1e12, torch.float64),
        (0, torch.bfloat16),
        (200, torch.bfloat16),
        (1000, torch.float16),
        (torch.logspace(0, 6, 8).view(8, 1, 1), torch.float32),
    ],
)
def test_an_offset_hides_nothing(level, dtype):
    assert tell_apart(lambda first: Forecast(first).to(dtype), series(level, dtype)).code == "RG101"


@pytest.mark.parametrize(
    "finish",
    [
        lambda last, change: change * 1e-30,
        lambda last, change: last + change * 1e-6,
        lambda last, change: (change + 3e4).half(),
        lambda last, change: nn.functional.pad(change, (4, 4), value=-1e30),
    ],
    ids=["tiny output", "tiny share", "cast to half", "masked"],
)
def test_the_outputs_scale_hides_nothing(finish):
    assert tell_apart(lambda first: Forecast(first, finish), series()).code == "RG101"


def test_an_offset_hides_nothing_in_torchscript():
    x = series(3e4)
    tell_apart(lambda first: torch.jit.trace(Forecast(first), x), x)


class Inert(nn.Module):
    """Samples and later steps meet, but cancel out except for rounding."""

    def forward(self, x):
        weights = (x.float() - x.max()).exp()
        weights = weights / weights.sum(-1, keepdim=True)
        kernel = torch.fft.rfft(0.5 ** torch.arange(x.shape[1]), 2 * x.shape[1])[:, None]
        return torch.fft.irfft(torch.fft.rfft(weights, 2 * x.shape[1], dim=1) * kernel, dim=1)[:, : x.shape[1]]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_rounding_is_no_influence(dtype):
    verify(Inert(), torch.randn(4, 7, 3).to(dtype), inputs="batch time", causal=True)


def jitter(size):
    generator = torch.Generator().manual_seed(0)  # never put back, as the order of a parallel sum is not
    return lambda last, change: change * (1 + size * torch.randn(change.shape, generator=generator))


@pytest.mark.parametrize("size", [1e-15, 1e-7, 1e-5])
def test_a_nondeterministic_kernel_neither_hides_nor_fakes_a_leak(size):
    assert tell_apart(lambda first: Forecast(first, jitter(size)), series()).code == "RG101"


def test_noise_that_could_hide_a_leak_proves_nothing():
    with pytest.raises(UsageError, match="the same on every run"):
        verify(Forecast(False, jitter(0.3)), series())


def test_a_float8_output():
    verify(Forecast(True, lambda last, change: last.to(torch.float8_e4m3fn)), series())


class OnlyFloat32(nn.GRU):
    @rnnguard.contract
    def forward(self, x: Float32[Tensor, "batch time feature"]):
        return super().forward(x)


def test_a_model_that_insists_on_its_dtype_is_verified_in_it():
    assert tell_apart(lambda first: OnlyFloat32(1, 4, batch_first=first), series()).code == "RG101"


def test_a_wrong_dtype_is_still_an_error():
    with pytest.raises(ShapeError, match="RG206"):
        verify(nn.GRU(1, 4, batch_first=True), series(dtype=torch.float64))


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(8, 20, 1))

    def forward(self, x):
        self.cache[:, 1:] = x[:, :-1]
        return self.cache


def test_what_is_written_to_a_buffer_is_read_back():
    model = Cached()
    verify(model, series(), causal=True)
    assert model.cache.dtype == torch.float32
    assert not model.cache.any()


class Stack(nn.Module):
    def __init__(self, kind, batch_first):
        super().__init__()
        self.axis = int(batch_first)
        self.conv = nn.Conv1d(3, 3, 1)
        self.rnn = kind(3, 8) if issubclass(kind, nn.RNNCellBase) else kind(3, 8, 2, batch_first=batch_first)
        self.head = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2, bias=False))

    def forward(self, x):
        x = self.conv(x.mT).mT
        if not hasattr(self.rnn, "batch_first"):
            state, states = None, []
            for step in x.unbind(self.axis):
                state = self.rnn(step, state)
                states.append(state[0] if isinstance(state, tuple) else state)
            return self.head(torch.stack(states, self.axis))
        return self.head(self.rnn(x)[0])


def quantized(model, dtype=torch.qint8):
    torch.ao.quantization.fuse_modules(model.eval(), ["head.0", "head.1"], inplace=True)
    kinds = {nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell, nn.RNNCell, nn.Linear, torch.ao.nn.intrinsic.LinearReLU}
    model = torch.ao.quantization.quantize_dynamic(model, kinds, dtype)
    model.conv = torch.ao.nn.quantized.dynamic.Conv1d(3, 3, 1)
    model.conv.set_weight_bias(torch.quantize_per_tensor(torch.randn(3, 3, 1), 0.02, 0, torch.qint8), None)
    return model


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16], ids=str)
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_a_dynamic_scale_is_no_fault_and_hides_none(kind, dtype):
    finding = tell_apart(lambda first: quantized(Stack(kind, first), dtype), torch.randn(4, 7, 3), causal=True)
    assert finding.code == "RG101"
    assert finding.message.startswith(f"`rnn` ({kind.__name__})")


def test_a_quantized_model_is_left_as_it_was():
    model, x = quantized(Stack(nn.LSTM, True)), torch.randn(4, 7, 3)
    before, stream = model(x), torch.get_rng_state()
    verify(model, x)
    assert torch.equal(model(x), before)
    assert torch.equal(torch.get_rng_state(), stream)


def test_a_quantized_layers_final_state_may_see_every_step():
    def build(**settings):
        return torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.GRU(3, 4, batch_first=True, **settings)))

    verify(build(num_layers=4), torch.randn(4, 4, 3), causal=True)
    with pytest.raises(ShapeError, match="remove `bidirectional=True`"):
        verify(build(bidirectional=True), torch.randn(4, 4, 3), causal=True)


def test_a_dynamic_scale_inside_torchscript_proves_nothing():
    x = torch.randn(4, 7, 3)
    with pytest.raises(UsageError, match="before it is scripted"):
        verify(torch.jit.trace(quantized(Stack(nn.LSTM, True)), x), x, inputs="batch time")


def test_observers_and_static_quantization_are_no_fault():
    ao, x = torch.ao.quantization, torch.randn(4, 7, 3)
    model = nn.Sequential(ao.QuantStub(), nn.Linear(3, 5), nn.Linear(5, 2))
    model.qconfig = ao.get_default_qat_qconfig(torch.backends.quantized.engine)
    training = ao.prepare_qat(model)
    training(x)
    state = copy.deepcopy(training.state_dict())
    verify(training, x * 3, inputs="batch time", causal=True)
    torch.testing.assert_close(training.state_dict(), state, rtol=0, atol=0)
    verify(ao.convert(training.eval()), x, inputs="batch time", causal=True)
