import onnxruntime
import pytest
import torch

from vvtorch import export, pipeline


@pytest.fixture(scope="module")
def crops(model, draw, hopper):
    """Five faces, frontal and turned, as the recognizer is given them."""
    photos = [hopper, *draw([0, 1]), *draw([2], 35), *draw([3], -45, 10)]
    (result,) = pipeline.run(model.finder, model.recognizer, photos, subject="largest")
    return result.faces


@pytest.fixture(scope="module")
def program(model):
    return export.to_program(model)


@torch.no_grad()
def test_the_exported_program_describes_any_number_of_faces_alike(model, program, crops):
    describe = program.module()
    for faces in (crops, crops[:1]):
        torch.testing.assert_close(describe(**vars(faces)), model.recognizer.describe(faces), atol=1e-5, rtol=0)


@torch.no_grad()
def test_so_does_the_onnx_file(model, program, crops, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "to_program", lambda _: program)  # Tracing takes seconds.
    export.to_onnx(model, tmp_path / "recognizer.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "recognizer.onnx")
    for faces in (crops, crops[:1]):
        (vectors,) = session.run(["vector"], {name: field.numpy() for name, field in vars(faces).items()})
        torch.testing.assert_close(torch.from_numpy(vectors), model.recognizer.describe(faces), atol=1e-4, rtol=0)
