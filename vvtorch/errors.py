"""The errors that bad input causes. Each message is one line that names the input and the cause."""


class VVTorchError(Exception):
    """The base of every error below."""


class UnreadableError(VVTorchError, ValueError):
    """A photo cannot be decoded."""


class FaceError(VVTorchError, ValueError):
    """A photo does not hold the one clear face that is needed."""


class GalleryError(VVTorchError):
    """A gallery is missing, damaged, foreign or cannot be written, or lacks the name asked for."""


class ModelError(VVTorchError):
    """A model file is missing, damaged or not a vvtorch model."""


class DataError(VVTorchError):
    """The data of a training or evaluation run is missing or incomplete."""


class UsageError(VVTorchError):
    """A command was given arguments that cannot work."""
