"""Face recognition from one photo per person, by virtual views."""

import importlib
from typing import TYPE_CHECKING, Any

from vvtorch.errors import VVTorchError

if TYPE_CHECKING:
    from vvtorch import archive, nn, ops, recognition, synthesis
    from vvtorch.calibration import calibrate
    from vvtorch.data.flows import read_flow, write_flow
    from vvtorch.data.images import read_image
    from vvtorch.gallery.comparing import compare
    from vvtorch.gallery.gallery import Gallery
    from vvtorch.loading import load_model
    from vvtorch.model import Model, pretrained

__version__ = "0.3.0"
__all__ = [
    "Gallery",
    "Model",
    "VVTorchError",
    "archive",
    "calibrate",
    "compare",
    "load_model",
    "nn",
    "ops",
    "pretrained",
    "read_flow",
    "read_image",
    "recognition",
    "synthesis",
    "write_flow",
]

_HOMES = {
    "Gallery": "gallery.gallery",
    "Model": "model",
    "compare": "gallery.comparing",
    "load_model": "loading",
    "calibrate": "calibration",
    "pretrained": "model",
    "read_flow": "data.flows",
    "read_image": "data.images",
    "write_flow": "data.flows",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands which need no torch do not wait for it."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"vvtorch.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"vvtorch.{name}")
    raise AttributeError(f"module 'vvtorch' has no attribute {name!r}")
