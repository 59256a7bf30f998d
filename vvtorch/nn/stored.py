"""Keeping a batch inside a module."""

import dataclasses
from typing import Generic, TypeVar

from torch import nn

from vvtorch.faces import Batch

B = TypeVar("B", bound=Batch)


class Stored(nn.Module, Generic[B]):
    """A batch that a module learns in `fit`. Its tensors are buffers, so they move and are saved with the module."""

    _kind: type[B] | None = None

    def set(self, batch: B) -> None:
        """Keep this batch."""
        self._kind = type(batch)
        for field in dataclasses.fields(batch):
            self.register_buffer(field.name, getattr(batch, field.name))

    def get(self) -> B:
        """The batch that was kept."""
        if self._kind is None:
            raise RuntimeError("this module has not seen any prototypes; call its fit first")
        return self._kind(**dict(self.named_buffers(remove_duplicate=False)))
