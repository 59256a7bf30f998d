"""Keeping a batch inside a module."""

import dataclasses
import typing
from typing import Any, Generic, TypeVar

from torch import nn

from vvtorch.faces import Batch

B = TypeVar("B", bound=Batch)


class Stored(nn.Module, Generic[B]):
    """A batch that a module learns in `fit`. Its tensors are buffers, so they move and are saved with the module.

    Make it with the batch's type, as in `Stored[Faces]()`.
    """

    __orig_class__: Any
    """Python sets this to `Stored[...]` as it was written."""

    def set(self, batch: B) -> None:
        """Keep this batch."""
        for field in dataclasses.fields(batch):
            self.register_buffer(field.name, getattr(batch, field.name))

    def get(self) -> B:
        """The batch that was kept."""
        fields = dict(self.named_buffers(remove_duplicate=False))
        if not fields:
            raise RuntimeError("this module has not seen any prototypes; call its fit first")
        kind: type[B] = typing.get_args(self.__orig_class__)[0]
        return kind(**fields)
