"""Face recognition from one photo per person, by virtual views."""

import importlib
from typing import TYPE_CHECKING, Any

from vvtorch.errors import VVTorchError

if TYPE_CHECKING:
    from vvtorch import nn, ops, recognition, synthesis
    from vvtorch.data.images import read_image
    from vvtorch.gallery.gallery import Gallery
    from vvtorch.model import Model, pretrained

__version__ = "0.2.0"
__all__ = ["Gallery", "Model", "VVTorchError", "nn", "ops", "pretrained", "read_image", "recognition", "synthesis"]

_HOMES = {"Gallery": "gallery.gallery", "Model": "model", "pretrained": "model", "read_image": "data.images"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands which need no torch do not wait for it."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"vvtorch.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"vvtorch.{name}")
    raise AttributeError(f"module 'vvtorch' has no attribute {name!r}")
