"""Correct programs that would notice being watched. Run as a script, it prints all that each one could observe."""

import copy
import hashlib
import io
import pickle
import pickletools
import random
import sys
import threading
import traceback
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import clip_grad_norm_
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler, TensorDataset

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def called(name):
    """Each call into the user's code is shown, and moves all three random streams."""
    print("call:", name, random.random() + np.random.rand() + float(torch.rand(())))


def digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def show(*tensors):
    print(*(f"{tuple(each.shape)} {digest(each.detach().numpy().tobytes())}" for each in tensors))


class Classifier(nn.Module):
    def __init__(self, layer=nn.LSTM):
        super().__init__()
        self.rnn = layer(3, 6, 2, batch_first=True, dropout=0.2)
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1])


def examples():
    return TensorDataset(torch.randn(12, 5, 3), torch.randint(2, (12,)))


def train(model, batches):
    optimizer = torch.optim.Adam(model.parameters())
    for x, y in batches:
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        show(loss)
    return optimizer


class DrawingSampler(Sampler):
    def __len__(self):
        called("sampler.__len__")
        return 12

    def __iter__(self):
        called("sampler.__iter__")
        return iter(torch.randperm(12).tolist())


class DrawingDataset(Dataset):
    def __len__(self):
        called("dataset.__len__")
        return 12

    def __getitem__(self, index):
        called(f"dataset[{index}]")
        return torch.randn(5, 3), index % 2

    def __getattr__(self, name):
        called(f"dataset.{name}")
        raise AttributeError(name)


@program
def sampler_and_dataset_that_draw():
    train(Classifier(), DataLoader(DrawingDataset(), 4, sampler=DrawingSampler()))
    train(Classifier(), DataLoader(DrawingDataset(), 4, shuffle=True))


@program
def batch_sampler_and_stream():
    class Buckets:
        def __len__(self):
            called("buckets.__len__")
            return 2

        def __iter__(self):
            return iter([[0, 1, 2], [3, 4]])

        @property
        def batch_size(self):
            called("buckets.batch_size")
            return 3

    class Stream(IterableDataset):
        def __iter__(self):
            called("stream.__iter__")
            return iter(examples())

    train(Classifier(nn.GRU), DataLoader(examples(), batch_sampler=Buckets()))
    train(Classifier(nn.RNN), DataLoader(Stream(), 4))


@program
def batches_of_the_users_own_types():
    class Lazy(Mapping):
        def __init__(self, rows):
            self.columns = dict(zip("xy", map(torch.stack, zip(*rows, strict=True)), strict=True))

        def __getitem__(self, key):
            called(f"batch[{key}]")
            return self.columns[key]

        def __iter__(self):
            called("batch.__iter__")
            return iter(self.columns)

        def __len__(self):
            called("batch.__len__")
            return 2

    class Loud(dict):
        def __getattribute__(self, name):
            called(f"batch.{name}")
            return super().__getattribute__(name)

    for collate in (Lazy, lambda rows: Loud(Lazy(rows).columns)):
        train(Classifier(), ((batch["x"], batch["y"]) for batch in DataLoader(examples(), 4, True, collate_fn=collate)))


@program
def sizes_and_indexes_that_are_objects():
    class Number:
        def __init__(self, value):
            self.value = value

        def __index__(self):
            called(f"__index__ {self.value}")
            return self.value

    class EmptyMode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return function(*args, **kwargs or {})

    x, _ = next(iter(DataLoader(examples(), 4, True)))
    out = nn.GRU(3, 6, batch_first=True)(x)[0]
    show(out[:, Number(-1)], out[:, : Number(2)])
    # Under any mode torch itself parses a method's arguments twice, so here an empty mode is the measure.
    with nullcontext() if "rnnguard" in sys.modules else EmptyMode():
        show(out.reshape(Number(4), -1), out.narrow(1, Number(0), Number(2)))


@program
def properties_hooks_and_getattr():
    class Layer(nn.GRU):
        def __getattr__(self, name):
            called(f"layer.{name}")
            return super().__getattr__(name)

        def __repr__(self):
            called("layer.__repr__")
            return "Layer"

        def __eq__(self, other):
            called("layer.__eq__")
            return self is other

        __hash__ = nn.GRU.__hash__

    class Model(Classifier):
        @property
        def batch_size(self):
            called("model.batch_size")
            return 4

    model = Model(Layer)
    model.rnn.register_forward_pre_hook(lambda *_: called("before"))
    model.rnn.register_forward_hook(lambda *_: called("after"))
    model.head.register_full_backward_hook(lambda *_: called("backward"))
    model.head.weight.register_hook(lambda _: called("gradient"))
    train(model, DataLoader(examples(), 6, True))


@program
def tensor_subclass():
    class Noisy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            print("call:", getattr(function, "__name__", None), random.random())
            return super().__torch_function__(function, types, args, kwargs)

    train(Classifier(), ((x.as_subclass(Noisy), y) for x, y in DataLoader(examples(), 6, True)))


@program
def transformer_subclasses_in_eval():
    class Encoder(nn.TransformerEncoder):
        def forward(self, x, padding):
            return super().forward(x, src_key_padding_mask=padding)

    class Block(nn.TransformerEncoderLayer):
        def forward(self, x):
            return super().forward(x) * 2

    encoder = Encoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    with torch.no_grad():
        x = nn.GRU(3, 8, batch_first=True)(torch.randn(2, 5, 3))[0]
        show(encoder(x, torch.arange(5) >= torch.tensor([[5], [3]])), Block(8, 2, 16, batch_first=True).eval()(x))
        show(nn.MultiheadAttention(8, 2, batch_first=True).eval().forward(x, x, x, need_weights=False)[0])


@program
def pickles_and_aliases():
    model = Classifier()
    train(model, DataLoader(examples(), 6, True))
    functions = [clip_grad_norm_, torch.utils.swap_tensors, torch.save, save_file, F.cross_entropy, torch.from_numpy]
    for function in [*functions, nn.Module.zero_grad, torch.optim.Optimizer.zero_grad, nn.LSTM.train, pad_sequence]:
        print(digest(pickle.dumps(function)), pickle.loads(pickle.dumps(function)) is function)
    print(nn.utils.clip_grad_norm_ is nn.utils.clip_grad.clip_grad_norm_, sorted(vars(model.rnn)))
    # Not its bytes: which equal strings a module's pickle shares differs from run to run.
    print(sorted({word for _, word, _ in pickletools.genops(pickle.dumps(model)) if isinstance(word, str)}))
    bound = pickle.loads(pickle.dumps(model.rnn.train))
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        show(twin(torch.ones(2, 5, 3)), bound(False)(torch.ones(2, 5, 3))[0])


@program
def packing_checkpointing_and_threads():
    lstm, lengths = nn.LSTM(3, 6, batch_first=True), [5, 2, 4]
    x = pad_sequence([torch.randn(length, 3) for length in lengths], batch_first=True).requires_grad_()
    packed = lstm(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))[0]
    (pad_packed_sequence(packed, batch_first=True)[0] + checkpoint(lstm, x, use_reentrant=False)[0]).sum().backward()
    thread = threading.Thread(target=lambda: show(x.grad, lstm(x)[0]))
    thread.start()
    thread.join()


@program
def handwritten_updates_from_numpy():
    cell, data = nn.GRUCell(3, 6), np.random.rand(3, 5, 4, 3).astype("float32")
    for sequence in map(torch.from_numpy, data):
        state = None
        for step in sequence:
            state = cell(step, state)
        state.pow(2).mean().backward()
        for weight in cell.parameters():
            weight.data.add_(weight.grad, alpha=-0.1)
    show(*cell.parameters())


@program
def warnings_and_caught_errors():
    out = nn.GRU(3, 6, dropout=0.5, batch_first=True)(torch.randn(4, 5, 3))[0]
    _ = F.softmax(out[:, -1])
    torch.tensor(out)
    warnings.warn("the user's own", stacklevel=1)
    for mistake in (lambda: out.view(7), lambda: F.softmax(out, 9), lambda: torch.save(1, "absent/model.pt")):
        try:
            mistake()
        except Exception as error:
            print(repr(error), Path(traceback.extract_tb(error.__traceback__)[-1].filename).name)


@program
def files():
    model = Classifier()
    optimizer = train(model, DataLoader(examples(), 6, True))
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "clip": clip_grad_norm_}, "best.pt")
    save_file(model.state_dict(), "best.safetensors")
    np.save("head.npy", model.head.weight.detach().numpy())
    with open("log.csv", "a") as log:
        print(len(load_file("best.safetensors")), file=log)
    buffer = io.BytesIO()
    torch.jit.save(torch.jit.script(model), buffer)
    buffer.seek(0)
    show(torch.jit.load(buffer).eval()(torch.ones(2, 5, 3)))


if __name__ == "__main__":
    for name, function in PROGRAMS.items():
        for stream in sys.stdout, sys.stderr:
            print(f"== {name}", file=stream)
        for seed in random.seed, np.random.seed, torch.manual_seed:
            seed(0)
        function()
        states = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()
        print("random states:", digest(pickle.dumps(states)))
    sys.exit(3)
