"""What light and a camera do to a picture."""

import torch
from torch import Tensor

from vvtorch import frames
from vvtorch.training.augment.chance import coin, half_plane, log_uniform, normal, smooth_noise, uniform


def blur_each(images: Tensor, sigma: Tensor) -> Tensor:
    """Blur each square image (N, 1, H, H) by its own Gaussian, of `sigma` (N, 1, 1, 1) pixels."""
    axis = torch.arange(images.shape[-1], dtype=images.dtype)
    # The floor keeps the tails from going subnormal, which slows a matrix product a hundredfold.
    weights = ((axis[:, None] - axis).square() / (-2 * sigma.square())).clamp_min_(-20).exp_()
    weights /= weights.sum(-1, keepdim=True)
    return weights @ images @ weights.mT


def photograph(images: Tensor, strength: float = 1.0, blur: float = 1.5) -> Tensor:
    """Uneven light, hard shadows, exposure, tone, blur of up to `blur` pixels, sharpening and noise."""
    n, pixels = len(images), images.shape[-1]
    harsh = uniform(n, 0.3, 1.1) * strength
    grid = frames.unit_grid(pixels, 1, images)
    light = smooth_noise(n, 1, 3, pixels) * uniform(n, 0, 0.35) * harsh
    shadow = half_plane(grid, normal(n, 0.2), log_uniform(n, 0.02, 0.4))
    light -= shadow * coin(n, 0.25) * uniform(n, 0, 1.2) * harsh
    images = (images.clamp_min(1e-3).log_() + light).mul_((normal(n, 0.3) * harsh).exp()).exp_()
    level = images.mean((2, 3), keepdim=True)
    exposure = (0.45 / level) ** uniform(n, 0, 1) * (normal(n, 0.3) * harsh).exp()
    exposure *= 1 - coin(n, 0.15) * uniform(n, 0, 0.8 * min(strength, 1))
    images = (images * exposure).clamp_max_(1)
    haze = coin(n, 0.3) * uniform(n, 0, 0.5) * harsh
    images = images.lerp(images.mean((2, 3), keepdim=True), haze)
    softer = blur_each(images, 0.3 + uniform(n, 0, 1) ** 2 * (blur - 0.3))
    images = images.lerp(softer, 1 - coin(n, 0.15) * uniform(n, 1, 2))
    grain = uniform(n, 0, 1) ** 3 * 0.08 * harsh * images.mean((2, 3), keepdim=True).sqrt()
    return (images + torch.randn_like(images) * grain).clamp_(0, 1).mul_(255).round_().div_(255)
