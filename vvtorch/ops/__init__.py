"""Batched, differentiable image operators that know nothing of faces.

Images are float (..., C, H, W). Flows are (..., 2, H, W): x then y, in pixels, with pixel centres at
integers. Leading axes broadcast, and results keep their inputs' device and dtype.
"""

from vvtorch.ops.align import fit_affine, fit_homography, fit_similarity, flow_from_transform, transform_points
from vvtorch.ops.correlate import correlate, local_correlation
from vvtorch.ops.flow import optical_flow
from vvtorch.ops.gabor import gabor, gabor_at
from vvtorch.ops.linear import coefficients, leave_one_out, transfer
from vvtorch.ops.losses import census_loss, photometric_loss, smoothness_loss
from vvtorch.ops.picture import draw_arrows, flow_to_colour
from vvtorch.ops.rbf import gaussian_rbf
from vvtorch.ops.resample import blur
from vvtorch.ops.sample import inside, pixel_grid, sample
from vvtorch.ops.sparse import flow_from_points, flow_from_segments, spline_weights
from vvtorch.ops.splat import splat
from vvtorch.ops.warp import bwarp, concat_flows, fwarp, invert_flow, move_points, occlusion, resize_flow

__all__ = [
    "blur",
    "bwarp",
    "census_loss",
    "coefficients",
    "concat_flows",
    "correlate",
    "draw_arrows",
    "fit_affine",
    "fit_homography",
    "fit_similarity",
    "flow_from_points",
    "flow_from_segments",
    "flow_from_transform",
    "flow_to_colour",
    "fwarp",
    "gabor",
    "gabor_at",
    "gaussian_rbf",
    "inside",
    "invert_flow",
    "leave_one_out",
    "local_correlation",
    "move_points",
    "occlusion",
    "optical_flow",
    "photometric_loss",
    "pixel_grid",
    "resize_flow",
    "sample",
    "smoothness_loss",
    "splat",
    "spline_weights",
    "transfer",
    "transform_points",
]
