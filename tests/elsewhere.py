"""A simulated second device. Its tensors claim to be on "meta", compute on the CPU, and refuse to meet the CPU's."""

import contextlib

import pytest
import torch
from torch.overrides import TorchFunctionMode

try:
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves, tree_map_only

    wrap = torch.Tensor._make_wrapper_subclass
except (ImportError, AttributeError) as error:
    pytest.skip(f"torch's private API has moved: {error}", allow_module_level=True)

ELSEWHERE = torch.device("meta")
aten = torch.ops.aten
# CUDA also allows these between devices.
CROSSING = (aten.copy_.default, aten._to_copy.default)
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default)


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, real):
        layout = {"strides": real.stride(), "storage_offset": real.storage_offset()}
        far = wrap(cls, real.shape, dtype=real.dtype, device=ELSEWHERE, **layout)
        far.real_tensor = real
        return far

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


def _run(op, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    far = [tensor for tensor in tensors if isinstance(tensor, Far)]
    checked = [args[0], *args[2:3]] if op in INDEXING and isinstance(args[0], Far) else tensors
    if far and op not in CROSSING and any(tensor.is_cpu and tensor.ndim for tensor in checked):
        raise RuntimeError(f"{op}: tensors of two devices meet")
    devices = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.device)]
    goes_far = devices[0] == ELSEWHERE if devices else bool(far)
    if not goes_far and not far:
        return op(*args, **kwargs)
    given = {id(tensor.real_tensor): tensor for tensor in far}
    args, kwargs = tree_map_only(Far, lambda tensor: tensor.real_tensor, (args, kwargs))
    args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), (args, kwargs))
    result = op(*args, **kwargs)
    if op is aten.copy_.default:
        return given.get(id(result), result)
    if not goes_far:
        return result
    return tree_map_only(torch.Tensor, lambda real: given[id(real)] if id(real) in given else Far(real), result)


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


class _Reads(TorchFunctionMode):
    """What does not go through the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        on_far = bool(args) and isinstance(args[0], Far)
        if on_far and (name == "tolist" or (name == "numpy" and kwargs.get("force"))):
            return function(args[0].cpu(), **kwargs)
        if on_far and name == "new_tensor":
            return torch.tensor(args[1], dtype=kwargs.get("dtype") or args[0].dtype).to(ELSEWHERE)
        if name == "tensor" and kwargs.get("device") == ELSEWHERE:
            return function(*args, **kwargs | {"device": "cpu"}).to(ELSEWHERE)
        if on_far and name in ("__getitem__", "__setitem__"):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(part, dtype=torch.long) if isinstance(part, list) else part for part in parts)
            values = [value if torch.is_tensor(value) else torch.tensor(value) for value in args[2:]]
            return function(args[0], index, *values)
        return function(*args, **kwargs)


@contextlib.contextmanager
def second_device():
    with _Reads(), _Factories():
        yield ELSEWHERE
