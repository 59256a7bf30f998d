"""What every face finder can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from vvtorch.faces import Detections
from vvtorch.nn.light import to_grey
from vvtorch.nn.pyramid import Pyramid
from vvtorch.ops.arguments import expect
from vvtorch.parts import Part


class FaceFinder(Part, ABC):
    """Finds faces and their landmarks. A subclass writes `find` and `refine`, and then serves as `model.finder`."""

    smallest: float = 0
    """The width in pixels of the smallest face to look for, in a finder that can choose."""

    def forward(self, photos: Tensor | Pyramid) -> Detections:
        """Find the faces in photos of one size.

        Args:
            photos: Grey or RGB (B, C, H, W) in [0, 1], or a pyramid of grey ones.

        Returns:
            (N,), in the order of the photos and largest first within each. A photo with no face has no entry.
        """
        if not isinstance(photos, Pyramid):
            expect("photos", photos, "B, C, H, W")
            photos = Pyramid(to_grey(photos))
        return self.find([photos])[0]

    @abstractmethod
    def find(self, pyramids: Sequence[Pyramid]) -> list[Detections]:
        """Find the faces in photos of any sizes.

        Args:
            pyramids: At least one. Each holds grey photos of one size.

        Returns:
            For each pyramid, what `forward` gives.
        """

    @abstractmethod
    def refine(self, photos: Pyramid, photo: Tensor, where: Tensor) -> Detections:
        """Read the landmarks of faces whose places are roughly known, however little they look like faces.

        Args:
            photos: Grey photos.
            photo: (N,), the index of each face's photo.
            where: (N, 4), each face's rough frame, at any roll.

        Returns:
            (N,), in the same order.
        """
