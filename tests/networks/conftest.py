import importlib.util
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import vvtorch


@pytest.fixture(scope="session")
def dlib_models():
    """The folder of dlib's weights."""
    package = importlib.util.find_spec("face_recognition_models")
    if package is None:
        pytest.skip("face_recognition_models is not installed")
    return Path(package.origin).with_name("models")


@pytest.fixture(scope="session")
def dlib_file(dlib_models):
    return dlib_models / "dlib_face_recognition_resnet_model_v1.dat"


@pytest.fixture(scope="session")
def published(faces):
    """The folder of `mobilefacenet.onnx` and `scrfd.onnx`."""
    folder = faces.parent / "models"
    if not (folder / "mobilefacenet.onnx").is_file():
        pytest.skip(f"{folder} does not hold mobilefacenet.onnx")
    return folder


@pytest.fixture(scope="session")
def portrait_face(model, hopper):
    """A real face, in colour, in a crop that serves either template."""
    with torch.no_grad():
        return model.faces([vvtorch.read_image(hopper)], 200, 2.0)


@pytest.fixture(scope="session")
def write_onnx():
    """`write_onnx(path, nodes, weights, shape)`: a graph from "x" to "y". By default y is each channel's mean."""

    def write(path, nodes=None, weights=None, shape=("N", 3, 112, 112), **saving):
        nodes = nodes or [helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)]
        tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()]
        crops = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
        vectors = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        graph = helper.make_graph(nodes, "test", [crops], [vectors], tensors)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path, **saving)
        return path

    return write
