"""`nn.DataParallel` on two devices, imitated: torch's own `forward` and `replicate` run, on copies of ours."""

import importlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from programs import SWAP_LINE, Tagger, loader, places, train
from torch import nn

import rnnguard


class TwoDevices(nn.DataParallel):
    def __init__(self, module):
        super().__init__(module)
        self.module, self.device_ids, self.src_device_obj = module.cpu(), [0, 1], torch.device("cpu")
        self.output_device, self.dim = 0, 0

    def scatter(self, inputs, kwargs, ids):
        with torch._C.DisableTorchFunction():  # as in torch's C++, which no mode sees
            return list(zip(*(each.chunk(2) for each in inputs), strict=True)), [{}, {}]

    def gather(self, outputs, device):
        with torch._C.DisableTorchFunction():
            return torch.cat(outputs)

    def parallel_apply(self, replicas, inputs, kwargs):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda replica, share: replica(*share), replicas, inputs))


@pytest.fixture(autouse=True)
def copies_stay_on_the_cpu(monkeypatch):
    replicate = importlib.import_module("torch.nn.parallel.replicate")
    monkeypatch.setattr(replicate, "_get_device_index", lambda device, *_: device)
    monkeypatch.setattr(
        replicate,
        "_broadcast_coalesced_reshape",
        lambda tensors, devices, detach=False: [[each.clone() for each in tensors] for _ in devices],
    )


@pytest.mark.parametrize("part", [lambda wrapper: wrapper, lambda wrapper: wrapper.module], ids=["wrapper", "model"])
def test_a_guard_sees_into_the_replicas(part):
    model = TwoDevices(Tagger(batch_first=False))
    rnnguard.guard(part(model))
    with pytest.raises(rnnguard.ShapeError, match="RG101"):
        train(model, loader())


def test_axes_come_back_to_the_loss():
    with rnnguard.watch() as report:
        tokens, tags = next(iter(loader()))
        nn.functional.cross_entropy(TwoDevices(Tagger())(tokens).flatten(0, 1), tags.t().flatten())
    assert [finding.code for finding in report.findings] == ["RG302"]


@pytest.mark.parametrize("batch_first", [True, False])
def test_new_replicas_are_not_traced_for_ever(batch_first):
    with rnnguard.watch() as report:
        train(TwoDevices(Tagger(batch_first)), loader(rows=240))
    assert report.coverage.steps.traced < 25
    assert places(report) == ([] if batch_first else [("RG101", SWAP_LINE)])
