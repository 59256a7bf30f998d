import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx import helper

import vvtorch
from vvtorch.errors import ModelError
from vvtorch.recognition.networks import INPUTS, Network, read_onnx

ORANGE = torch.tensor([255.0, 153.0, 51.0])


@pytest.fixture(scope="module")
def means(write_onnx, tmp_path_factory):
    return read_onnx(write_onnx(tmp_path_factory.mktemp("onnx") / "means.onnx"))


@pytest.fixture(scope="module")
def mobilefacenet(published):
    return vvtorch.load_model(published / "mobilefacenet.onnx", "imagenet")


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("insightface", (ORANGE - 127.5) / 127.5),
        ("sface", ORANGE),
        ("adaface", (ORANGE.flip(0) / 255 - 0.5) / 0.5),
        ("imagenet", (ORANGE / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])),
    ],
)
def test_each_family_gets_the_pixels_that_its_source_gives_it(means, family, expected):
    crops = (ORANGE / 255).view(1, 3, 1, 1).expand(1, 3, 112, 112)
    given = Network(means, **INPUTS[family]).describe_crops(crops)[0]
    torch.testing.assert_close(given, F.normalize(expected, dim=0), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("shape", "axes"), [((1, 3, 112, 112), [2, 3]), ((2, 112, 112, 3), [1, 2])])
def test_a_fixed_batch_or_channels_last_takes_any_number_of_crops(write_onnx, tmp_path, shape, axes):
    nodes = [helper.make_node("ReduceMean", ["x"], ["y"], axes=axes, keepdims=0)]
    net = read_onnx(write_onnx(tmp_path / "net.onnx", nodes, shape=shape))
    crops = torch.rand(3, 3, 1, 1).expand(3, 3, 112, 112)
    torch.testing.assert_close(net(crops), crops[..., 0, 0], atol=1e-3, rtol=0)


def test_weights_beside_the_file_are_taken_in(write_onnx, tmp_path):
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["y"]),
    ]
    weights = {"weights": np.ones((3, 128), np.float32)}
    path = write_onnx(tmp_path / "net.onnx", nodes, weights, save_as_external_data=True, location="net.data")
    net = read_onnx(path)
    (tmp_path / "net.data").unlink()
    torch.testing.assert_close(net(torch.ones(1, 3, 112, 112)), torch.full((1, 128), 3.0))
    with pytest.raises(ModelError, match="keeps in another file"):
        read_onnx(path)


def test_the_scaling_is_never_guessed(write_onnx, tmp_path):
    with pytest.raises(ModelError, match=r"give --input insightface \| sface"):
        vvtorch.load_model(write_onnx(tmp_path / "net.onnx"))
    with pytest.raises(ModelError, match="--input is 'arcface'"):
        vvtorch.load_model(tmp_path / "net.onnx", "arcface")


def test_a_graph_that_scales_its_own_pixels_is_given_them_unscaled(write_onnx, tmp_path):
    nodes = [
        helper.make_node("Sub", ["x", "mean"], ["centred"]),
        helper.make_node("Mul", ["centred", "scale"], ["scaled"]),
        helper.make_node("ReduceMean", ["scaled"], ["y"], axes=[2, 3], keepdims=0),
    ]
    path = write_onnx(tmp_path / "net.onnx", nodes, {"mean": np.float32(127.5), "scale": np.float32(1 / 128)})
    network = vvtorch.load_model(path, "insightface").recognizer
    given = network.describe_crops((ORANGE / 255).view(1, 3, 1, 1).expand(1, 3, 112, 112))[0]
    torch.testing.assert_close(given, F.normalize(ORANGE - 127.5, dim=0), atol=1e-3, rtol=0)


def test_what_is_no_face_network_gets_one_line(write_onnx, tmp_path):
    (tmp_path / "page.onnx").write_text("<!DOCTYPE html>")
    whole = write_onnx(tmp_path / "whole.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(whole[: len(whole) // 2])
    write_onnx(tmp_path / "grey.onnx", shape=("N", 1, 28, 28))
    write_onnx(tmp_path / "maps.onnx", [helper.make_node("Relu", ["x"], ["y"])])
    # 3 GB for each face, which is past the cap.
    tiles = {"repeats": np.array([1, 1, 140, 140])}
    write_onnx(tmp_path / "large.onnx", [helper.make_node("Tile", ["x", "repeats"], ["y"])], tiles)
    causes = {"page": "not an ONNX", "cut": "damaged", "grey": "its input has shape", "maps": "one vector for each"}
    for name, cause in (causes | {"large": "cap on memory", "missing": "no such model file"}).items():
        with pytest.raises(ModelError, match=f"{name}.onnx: .*{cause}") as error:
            vvtorch.load_model(tmp_path / f"{name}.onnx", "insightface")
        assert "\n" not in str(error.value)


def test_a_pickle_is_never_opened(tmp_path):
    torch.save({}, tmp_path / "net.pth")
    with pytest.raises(ModelError, match="export the network to ONNX"):
        vvtorch.load_model(tmp_path / "net.pth")


@torch.no_grad()
def test_mobilefacenet_describes_a_face_as_it_does_behind_its_own_detector(mobilefacenet, published, faces):
    from benchmarks.peers import OnnxPeer

    files = sorted(faces.glob("london/neutral_front/*.jpg"))[:3]
    ours = mobilefacenet.describe(map(vvtorch.read_image, files))
    theirs = torch.from_numpy(OnnxPeer(published).describe(files))
    scores = ours @ theirs.T
    assert scores.diagonal().min() > 0.93
    assert scores.fill_diagonal_(0).max() < 0.5


@torch.no_grad()
def test_a_saved_model_holds_the_graph(mobilefacenet, draw, tmp_path):
    mobilefacenet.save(tmp_path / "model")
    loaded = vvtorch.load_model(tmp_path / "model")
    assert loaded.fingerprint() == mobilefacenet.fingerprint()
    torch.testing.assert_close(loaded.describe(draw([0])), mobilefacenet.describe(draw([0])))
