"""The process in which `onnx_graph.try_out` runs a graph. It is a script, so that it need not import torch.

It reads the graph from its input, and prints the length of an embedding, or what went wrong.
"""

import sys

import numpy as np
import onnxruntime


def limit(seconds: int, memory: int) -> None:
    """Cap this process's processor time and, where the system can, its memory."""
    if sys.platform == "win32":
        return
    import resource

    caps = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: seconds}
    if sys.platform == "linux":
        caps[resource.RLIMIT_DATA] = memory
    for kind, cap in caps.items():
        _, ceiling = resource.getrlimit(kind)
        if ceiling == resource.RLIM_INFINITY or cap < ceiling:
            resource.setrlimit(kind, (cap, cap))


def embedding_length(graph: bytes, pixels: np.ndarray) -> int:
    """Describe a batch of pixels. Raises `ValueError` with the reason if no embeddings come of it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
        outputs = session.run(None, {session.get_inputs()[0].name: pixels})
    except Exception as error:  # onnxruntime's errors have no base of their own.
        raise ValueError(f"onnxruntime cannot run it, or not within the cap on memory ({error})") from None

    # AdaFace gives each embedding's norm as a second output. A detector gives many large ones.
    first = np.asarray(outputs[0])
    length = first.size // len(pixels)
    is_vector = first.dtype.kind == "f" and length in first.shape and 2 <= length <= 16384
    if not is_vector or len(outputs) > 2:
        found = f"{len(outputs)} outputs, the first of shape {first.shape}"
        raise ValueError(f"not a face network: it gives {found}; expected one vector for each face")
    if not np.isfinite(first).all() or not first.any():
        raise ValueError("its weights give no usable output, so it is probably damaged")
    return length


def main(dtype: str, seconds: int, memory: int, *shape: int) -> int:
    limit(seconds, memory)
    pixels = np.random.default_rng(0).random(shape).astype(dtype)
    try:
        print(embedding_length(sys.stdin.buffer.read(), pixels))
    except ValueError as error:
        print(ascii(str(error))[1:-1])
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], *map(int, sys.argv[2:])))
