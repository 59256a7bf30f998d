"""Galleries for the suites to search."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.options import Options
from vvtorch import Gallery
from vvtorch.data.protocols import Protocol


@contextlib.contextmanager
def enrolled(options: Options, protocol: Protocol) -> Iterator[Gallery]:
    """A temporary gallery of a protocol's people."""
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "people.db"), options.load_model()) as gallery:
        gallery.enroll_many((record.person, options.faces / record.file) for record in protocol.enrolled)
        yield gallery
