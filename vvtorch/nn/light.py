"""From colours to grey levels, and from those to what a change of light leaves alone."""

from torch import Tensor

from vvtorch import ops


def to_grey(photos: Tensor) -> Tensor:
    """(..., 1, H, W) from grey or RGB (..., C, H, W), with the weights that JPEG and Pillow use."""
    if photos.shape[-3] == 1:
        return photos
    red, green, blue = photos.split(1, -3)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def log_light(grey: Tensor) -> Tensor:
    """Grey levels on a scale where a change of exposure is close to an offset."""
    return grey.clamp_min(0).add_(0.03).log_()


def detail(light: Tensor, sigma: float) -> Tensor:
    """Log grey levels (..., C, H, W), less what changes more slowly than over `sigma` pixels."""
    return light - ops.blur(light, sigma)
