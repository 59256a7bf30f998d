"""The errors that bad input causes. Each message is one line that names the input and the cause."""


class VVTorchError(Exception):
    """The base of every error below."""


class UnreadableError(VVTorchError, ValueError):
    """A photo cannot be decoded. `page` is the one that failed, from 1, of the `pages` known in its file."""

    def __init__(self, message: str, page: int = 1, pages: int = 1) -> None:
        super().__init__(message)
        self.page = page
        self.pages = pages


class FaceError(VVTorchError, ValueError):
    """A photo does not hold the one clear face that is needed."""


class GalleryError(VVTorchError):
    """A gallery is missing, damaged, foreign or cannot be written, or lacks the name asked for."""


class ModelError(VVTorchError):
    """A model file is missing, damaged or not a vvtorch model."""


class DataError(VVTorchError):
    """A set of photos, or the table that lists them, is missing, incomplete or ambiguous."""


class OutputError(VVTorchError):
    """A result cannot be written without harm to a file that is already there."""


class UsageError(VVTorchError):
    """A command was given arguments that cannot work."""
