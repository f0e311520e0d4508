"""In each setting a planted swap is found on the user's line, or the summary says what could not be seen."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from jaxtyping import Float, Int
from programs import SWAP_LINE, Tagger, loader, places, train
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import BaseTorchFunctionMode, has_torch_function
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import rnnguard

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def inside(context):
    def run(model):
        with context():
            return [model(tokens).sum().item() for tokens, _ in loader()]

    return run


def checkpointed(reentrant):
    def run(model):
        class Outer(nn.Module):
            def __init__(self):
                super().__init__()
                self.model, self.hook = model, torch.ones(1, requires_grad=True)

            def forward(self, tokens):
                return checkpoint(lambda _: self.model(tokens), self.hook, use_reentrant=reentrant)

        return train(Outer(), loader())

    return run


def functional_gradients(model):
    def loss(weights, tokens, tags):
        return F.cross_entropy(torch.func.functional_call(model, weights, (tokens,)).mT, tags)

    weights = dict(model.named_parameters())
    return [torch.func.grad(loss)(weights, *batch)["head.bias"].tolist() for batch in loader()]


def with_workers(method):
    return lambda model: train(
        model, loader(num_workers=1, multiprocessing_context=multiprocessing.get_context(method))
    )


def in_thread(daemon):
    def run(model):
        losses = []
        thread = threading.Thread(target=lambda: losses.extend(train(model, loader())), daemon=daemon)
        thread.start()
        thread.join()
        return losses

    return run


def with_hooks(model):
    model.gru.register_forward_hook(lambda module, args, result: (result[0] * 2, result[1]))
    return train(model, loader())


def with_weight_norm(model):
    nn.utils.parametrizations.weight_norm(model.gru, "weight_hh_l0")
    return train(model, loader())


def with_closure(model):
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)

    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(tokens).mT, tags)
        loss.backward()
        return loss

    tokens, tags = next(iter(loader()))
    return optimizer.step(closure).item()


SETTINGS = {
    "autocast": inside(lambda: torch.autocast("cpu", dtype=torch.bfloat16)),
    "inference_mode": inside(torch.inference_mode),
    "device context": inside(lambda: torch.device("cpu")),
    "another mode": inside(BaseTorchFunctionMode),
    "nested watch": inside(rnnguard.watch),
    "checkpoint": checkpointed(False),
    "reentrant checkpoint": checkpointed(True),
    "torch.func": functional_gradients,
    "forked workers": with_workers("fork"),
    "spawned workers": with_workers("spawn"),
    "thread": in_thread(daemon=False),
    "daemon thread": in_thread(daemon=True),
    "hooks": with_hooks,
    "weight norm": with_weight_norm,
    "optimizer closure": with_closure,
}


def seeded(run, batch_first=True):
    torch.manual_seed(0)
    return run(Tagger(batch_first))


@pytest.mark.parametrize("name", SETTINGS)
def test_swap_is_found_and_its_twin_is_undisturbed(name):
    with rnnguard.watch() as faulty:
        seeded(SETTINGS[name], batch_first=False)
    assert places(faulty) == [("RG101", SWAP_LINE)]
    with rnnguard.watch() as correct:
        watched = seeded(SETTINGS[name])
    assert correct.findings == []
    assert watched == seeded(SETTINGS[name])
    assert not has_torch_function((torch.ones(1),))


def test_a_thread_that_is_older_than_the_guard():
    with ThreadPoolExecutor(1) as pool:
        model = rnnguard.guard(pool.submit(Tagger, batch_first=False).result())
        with pytest.raises(rnnguard.ShapeError, match="RG101"):
            pool.submit(train, model, loader()).result()


@pytest.mark.parametrize("context", [lambda: torch.device("cpu"), BaseTorchFunctionMode])
def test_a_guard_may_start_and_end_inside_another_modes_block(context):
    with context():
        model = rnnguard.guard(Tagger(batch_first=False))
    with pytest.raises(rnnguard.ShapeError):
        train(model, loader())
    with context():
        rnnguard.unguard(model)
    assert not has_torch_function((torch.ones(1),))


def test_vmap_over_a_cell():
    cell, x = nn.GRUCell(3, 4), torch.randn(5, 3)
    with rnnguard.watch() as report:
        squares = torch.func.vmap(lambda row: F.mse_loss(F.linear(row, cell.weight_ih), torch.ones(12)))(x)
        jacobian = torch.func.jacrev(cell)(x[0])
    assert (squares.shape, jacobian.shape, report.findings) == ((5,), (4, 3), [])


@pytest.mark.parametrize("device", ["meta", "cpu"])
def test_unusual_tensors_pass_through(device):
    with rnnguard.watch() as report, torch.device(device):
        F.cross_entropy(Tagger()(torch.zeros(4, 7, dtype=torch.long)).mT, torch.zeros(4, 7, dtype=torch.long))
        nn.LazyLinear(3)(torch.ones(2, 5))
        torch.sparse.mm(torch.eye(3, device="cpu").to_sparse(), torch.ones(3, 2, device="cpu"))
        with torch.device("cpu"):
            torch.nested.nested_tensor([torch.ones(2, 3), torch.ones(4, 3)], layout=torch.jagged).sin()
    assert report.findings == []


class Contracted(Tagger):
    @rnnguard.contract
    def forward(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time 20"]:
        return rnnguard.axes(super().forward(tokens), "batch time vocab")


def attend(attention, x):
    return attention(x).tanh()


class WithAttention(Tagger):
    def __init__(self):
        super().__init__()
        self.attention = nn.TransformerEncoderLayer(20, 2, 8, dropout=0.0, batch_first=True)

    def forward(self, tokens):
        return attend(self.attention, super().forward(tokens))


@pytest.mark.parametrize("kind", [Tagger, Contracted, WithAttention])
def test_compile_gives_no_false_error_and_no_recompile_loop(kind):
    def run(context):
        torch.compiler.reset()
        torch.manual_seed(0)
        graphs = []
        model = torch.compile(kind(), backend=lambda graph, _: graphs.append(graph) or graph.forward)
        with context as report:
            losses = train(model, loader(rows=8))
            early = len(graphs)
            losses += train(model, loader(rows=120))
        assert len(graphs) == early
        return losses, early, report

    (plain, plain_graphs, _), (watched, graphs, report) = run(nullcontext()), run(rnnguard.watch())
    assert (watched, graphs) == (plain, plain_graphs)
    assert report.findings == []
    assert graphs or kind is not WithAttention  # Dynamo leaves a frame that calls a recurrent layer alone
    assert ("not checked: operations inside `torch.compile` graphs" in report.summary()) == bool(graphs)


@pytest.mark.parametrize("training", [True, False])
def test_an_intercepted_layer_still_compiles_into_one_graph(training):
    layer, x = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0).train(training), torch.randn(3, 2, 4)
    for context in (nullcontext, rnnguard.watch, nullcontext):
        torch.compiler.reset()
        with context():
            assert torch.allclose(torch.compile(layer, backend="eager", fullgraph=True)(x), layer(x), atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_diverted_functions_still_script():
    class Packing(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1)
            self.lstm, self.cell = nn.LSTM(4, 4), nn.GRUCell(4, 4)

        def forward(self, x, lengths):
            packed = nn.utils.rnn.pack_padded_sequence(self.encoder(x), lengths, batch_first=True)
            return self.cell(self.lstm(packed)[1][0][0])

    model, arguments = Packing().eval(), (torch.randn(2, 3, 4), torch.tensor([3, 2]))
    with rnnguard.watch():
        assert torch.allclose(torch.jit.script(model)(*arguments), model(*arguments), atol=1e-6)


def test_contracts_of_layers_still_hold_under_compile():
    torch.compiler.reset()
    model = torch.compile(rnnguard.guard(Tagger()), backend="eager")
    with pytest.raises(rnnguard.ShapeError) as caught:
        model(next(iter(loader()))[0], torch.zeros(2, 4, 12))
    assert (caught.value.finding.code, caught.value.finding.line) == ("RG202", SWAP_LINE)


RECORDERS = {
    "script": (lambda model, tokens: torch.jit.script(model), "the TorchScript module `Tagger`"),
    "trace": (lambda model, tokens: torch.jit.trace(model, tokens, check_trace=False), "`torch.jit.trace`"),
    "export": (lambda model, tokens: torch.export.export(model, (tokens,)).module(), "`torch.export`"),
    "fx": (lambda model, tokens: torch.fx.symbolic_trace(model), "layout"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RECORDERS)
def test_a_guarded_model_can_be_recorded_and_the_summary_says_so(name):
    record, limit = RECORDERS[name]
    model, (tokens, _) = rnnguard.guard(Tagger()), next(iter(loader()))
    with rnnguard.watch() as report:
        assert torch.allclose(record(model, tokens)(tokens), model(tokens), atol=1e-6)
    assert report.findings == []
    assert limit in report.summary()


@pytest.mark.filterwarnings("ignore")
def test_a_contract_does_not_hinder_export():
    model, (tokens, _) = Contracted(), next(iter(loader()))
    assert torch.allclose(torch.export.export(model, (tokens,)).module()(tokens), model(tokens), atol=1e-6)


def test_tensors_can_be_swapped():
    with rnnguard.watch():
        a, b = torch.zeros(2), torch.ones(3)
        torch.utils.swap_tensors(a, b)
    assert a.tolist() == [1, 1, 1]


def test_a_dispatch_mode_sees_none_of_our_reads():
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            self.seen.append(func)
            return func(*args, **(kwargs or {}))

    def operations():
        with Recorder() as recorder:
            recorder.seen = []
            train(Tagger(), loader())
        return recorder.seen

    with rnnguard.watch():
        watched = operations()
    assert watched == operations()


def test_the_default_device_may_change_under_a_guard():
    torch.set_default_device("cpu")
    try:
        model = rnnguard.guard(Tagger(batch_first=False))
        torch.set_default_device("cpu")
    finally:
        torch.set_default_device(None)
    with pytest.raises(rnnguard.ShapeError):
        train(model, loader())


@pytest.mark.filterwarnings("ignore")
def test_profiler_labels_still_script():
    def labelled(x):
        with torch.autograd.profiler.record_function("label"):
            return x + 1

    with rnnguard.watch():
        assert torch.jit.script(labelled)(torch.ones(1)) == 2
