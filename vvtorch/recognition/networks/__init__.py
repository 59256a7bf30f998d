"""Other people's face networks as recognizers: ONNX files, dlib's weights, and any `nn.Module`."""

from vvtorch.recognition.networks.dlib_file import read_dlib
from vvtorch.recognition.networks.dlib_resnet import DlibResNet
from vvtorch.recognition.networks.framing import fit_framing, framing_sample
from vvtorch.recognition.networks.network import INPUTS, Network
from vvtorch.recognition.networks.onnx_net import OnnxNet, read_onnx

__all__ = ["INPUTS", "DlibResNet", "Network", "OnnxNet", "fit_framing", "framing_sample", "read_dlib", "read_onnx"]
