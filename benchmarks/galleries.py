"""Galleries for the suites to search."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from vvtorch import Gallery
from vvtorch.data.protocols import Protocol


@contextlib.contextmanager
def enrolled(faces: Path, protocol: Protocol, device: torch.device) -> Iterator[Gallery]:
    """A temporary gallery of a protocol's people."""
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "people.db"), device=device) as gallery:
        gallery.enroll_many((record.person, faces / record.file) for record in protocol.enrolled)
        yield gallery
