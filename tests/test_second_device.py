"""No tensor of the model's device meets one of the CPU's, which is the usual way for code to fail on a GPU."""

import copy

import pytest
import torch

import vvtorch
from tests.elsewhere import second_device
from vvtorch.ops import constants
from vvtorch.recognition import PatchRecognizer
from vvtorch.recognition.patches.descriptor import Descriptor
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.loop import Run, Schedule, train
from vvtorch.training.recognizer.descriptor import DescriptorLosses


@pytest.fixture(autouse=True)
def own_constants():
    """Real meta tensors must not be given these, nor these them."""
    constants.forget()
    yield
    constants.forget()


def test_the_simulation_notices_a_mistake():
    with second_device() as far:
        assert (torch.ones(2, device=far) * torch.tensor(2.0)).tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="two devices meet"):
            torch.ones(2, device=far) + torch.ones(2)


@torch.no_grad()
def test_the_model_runs_there(model, draw):
    probes, enrolled = draw(range(2), 20), draw(range(2))
    expected = model(probes, enrolled)
    moved = copy.deepcopy(model)
    with second_device() as far:
        scores = moved.to(far)(probes.to(far), enrolled.to(far))
        assert scores.device == far
        torch.testing.assert_close(scores.cpu(), expected, atol=1e-3, rtol=0)


def test_a_gallery_runs_there(model, draw, tmp_path, monkeypatch):
    # A view of a simulated tensor cannot be made in inference mode.
    monkeypatch.setattr(torch.inference_mode, "__enter__", lambda self: None)
    monkeypatch.setattr(torch.inference_mode, "__exit__", lambda self, *error: None)
    enrolled, probes = draw(range(2)), [*draw(range(2), 15), torch.zeros(3, 90, 70)]
    moved = copy.deepcopy(model)
    with second_device() as far, vvtorch.Gallery(tmp_path / "people.db", moved.to(far)) as gallery:
        gallery.enroll_many(zip("ab", enrolled, strict=True))
        assert [faces[0].name for faces in gallery.identify_many(probes)] == ["a", "b", None]


def test_a_training_step_runs_there(model, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())  # It knows no such device.
    recognizer = PatchRecognizer(model.prior.reference, Descriptor((16, 16), (0, 1, 0)))
    before = recognizer.descriptor.stem.weight.clone()

    def draw(n):
        return torch.randn(2 * n, 1, 96, 56), torch.rand(2 * n, 1, 48, 28)

    with second_device() as far:
        run = Run(Checkpoints(tmp_path / "checkpoints", ""), far)
        train("net", DescriptorLosses(recognizer.to(far)), draw, Schedule(steps=1, batch=4), run)
        assert not torch.equal(recognizer.descriptor.stem.weight.cpu(), before)
