"""An ONNX face network as a torch module, run by onnxruntime."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vvtorch.errors import ModelError
from vvtorch.parts import Part
from vvtorch.recognition.networks.onnx_graph import Signature, extra, read_graph, try_out

_ERRORS_ONLY = 3
"""onnxruntime's log level. Below it, it warns of every unused weight in a published file."""


class OnnxNet(Part):
    """Runs a graph on the device that its input is on. It is not differentiable.

    The graph is one of the module's tensors, so a saved model holds it and needs no other file.

    Args:
        graph: (B,), the bytes of an ONNX file.

    Raises:
        ModelError: The graph is damaged or is no face network.
    """

    def __init__(self, graph: Tensor) -> None:
        super().__init__()
        self._graph = graph.cpu().numpy().tobytes()
        self.signature = Signature(self._graph)
        self.features = try_out(self._graph, self.signature)
        self._sessions: dict[tuple[torch.device, int], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as for a `DataLoader`'s worker, opens sessions of its own."""
        return super().__getstate__() | {"_sessions": {}}

    def forward(self, crops: Tensor) -> Tensor:
        """The graph's first output (N, D) for crops (N, 3, pixels, pixels) that are scaled as it wants."""
        session = self._session(crops.device)
        laid_out = crops.permute(0, 2, 3, 1) if self.signature.channels_last else crops
        pixels = np.ascontiguousarray(laid_out.detach().float().cpu().numpy(), self.signature.dtype)
        # On a CPU one face at a time stays in the cache, and is as quick as any batch.
        step = self.signature.batch or (1 if crops.is_cpu else max(1, len(pixels)))
        vectors = np.empty((len(pixels), self.features), np.float32)
        for start in range(0, len(pixels), step):
            batch = pixels[start : start + step]
            count = len(batch)
            if count < step:
                batch = np.resize(batch, (step, *batch.shape[1:]))
            output = session.run(None, {self.signature.name: batch})[0]
            vectors[start : start + count] = output.reshape(step, -1)[:count]
        return torch.from_numpy(vectors).to(crops)

    def _session(self, device: torch.device) -> Any:
        """onnxruntime's session for that device, with as many threads as torch has."""
        threads = torch.get_num_threads()
        if (device, threads) not in self._sessions:
            runtime = extra("onnxruntime", "onnx")
            options = runtime.SessionOptions()
            options.intra_op_num_threads = threads
            options.log_severity_level = _ERRORS_ONLY
            # Threads that spin between faces would take the cores from torch, which works in turn with them.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            providers: list[Any] = ["CPUExecutionProvider"]
            # With onnxruntime's CPU build, the finder still gains from a GPU, and the network stays on the CPU.
            if device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
                providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index}))
            self._sessions = {(device, threads): runtime.InferenceSession(self._graph, options, providers)}
        return self._sessions[device, threads]


def read_onnx(path: str | os.PathLike[str]) -> OnnxNet:
    """Read a face network from an ONNX file.

    Args:
        path: A graph that takes a batch of square RGB or BGR crops, and whose first output is their embeddings.

    Raises:
        ModelError: The file is missing, damaged, or holds something else.
    """
    try:
        data = read_graph(Path(path))
        return OnnxNet(torch.frombuffer(bytearray(data), dtype=torch.uint8))
    except OSError as error:
        raise ModelError(f"{path}: cannot be read ({error.strerror})") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
