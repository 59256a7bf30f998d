"""What makes the code fit for a GPU, as far as it can be checked without one."""

import copy

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import vvtorch
from vvtorch import nn
from vvtorch.ops import chunking
from vvtorch.recognition import TemplateRecognizer


class Counted(TorchDispatchMode):
    """Counts operators, and the calls for which the host and a GPU would wait for each other."""

    ops = waits = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        indices = args[1] if op.__name__.startswith("index") and isinstance(args[1], list) else ()
        self.ops += 1
        self.waits += any(index is not None and index.dtype == torch.bool for index in indices)
        self.waits += op.__name__.startswith(("_local_scalar", "nonzero", "_unique", "bincount", "lift_fresh"))
        return op(*args, **(kwargs or {}))


class Reads(TorchFunctionMode):
    """Counts the reads that no operator stands for on a CPU."""

    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.waits += function.__name__ in ("tolist", "numpy")
        return function(*args, **(kwargs or {}))


def cost(call):
    call()  # Makes the constants.
    with Counted() as counted, Reads() as reads:
        call()
    return counted.ops, counted.waits + reads.waits


@pytest.fixture(autouse=True)
def chunks_as_large_as_a_gpus(monkeypatch):
    monkeypatch.setattr(chunking, "_budget", lambda device, elements: 1 << 30)
    with torch.no_grad():
        yield


def test_the_model_works_by_the_batch_and_not_by_the_item(model, draw):
    photos = draw(range(24), 10)
    few, many = (cost(lambda some=photos[:size]: model.describe(some)) for size in (3, 24))
    # Faces of other sizes are read from other levels of the pyramid, so the counts can differ a little.
    assert many[0] < 1.1 * few[0]
    assert many[1] <= 30


def test_describing_and_comparing_never_wait(model, draw):
    faces, recognizer = nn.eye_normalised(model.faces(draw(range(3)))), model.recognizer
    assert cost(lambda: model.needed(recognizer.embed(faces), recognizer.embed(faces, enrolled=True)))[1] == 0


def test_the_papers_recognizer_works_by_the_batch(model, draw):
    recognizer = TemplateRecognizer(winnow=False)
    rows = recognizer.describe(model.faces(draw(range(8), 15)))
    few, many = (cost(lambda some=rows[:size]: recognizer.compare(some, some)) for size in (3, 8))
    assert many == pytest.approx(few, rel=0.01)  # torch picks how to do a product by its shape.


def test_a_gallery_made_on_one_device_gives_the_same_answers_on_another(model, roster, tmp_path, device):
    probes = sorted((roster / "turned").iterdir())
    with torch.device("cpu"):
        with vvtorch.Gallery(tmp_path / "people.db", copy.deepcopy(model), device) as there:
            there.enroll_many((photo.stem, photo) for photo in (roster / "front").iterdir())
            expected = [face for (face,) in there.identify_many(probes)]
        before = (tmp_path / "people.db").read_bytes()
        with vvtorch.Gallery(tmp_path / "people.db", device="cpu") as here:
            found = [face for (face,) in here.identify_many(probes)]
    assert [face.name for face in found] == [face.name for face in expected] == [photo.stem for photo in probes]
    assert [face.score for face in found] == pytest.approx([face.score for face in expected], abs=0.01)
    assert (tmp_path / "people.db").read_bytes() == before  # Nothing was rebuilt.
