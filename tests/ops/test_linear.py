import numpy as np
import pytest
import torch
from torch.testing import assert_close

from vvtorch import ops
from vvtorch.nn import GaussianRBF

pytestmark = pytest.mark.usefixtures("device")


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def least_squares(novel, prototypes, ridge=0.0, weights=None):
    root = np.ones(len(novel)) if weights is None else weights.sqrt().cpu().numpy()
    rows = np.vstack([(prototypes.cpu().numpy() * root).T, ridge**0.5 * np.eye(len(prototypes))])
    wanted = np.r_[novel.cpu().numpy() * root, np.zeros(len(prototypes))]
    return torch.tensor(np.linalg.lstsq(rows, wanted, rcond=1e-10)[0])


def test_transfer_is_exact_for_a_linear_class():
    """Appendix B: a mix of 3D objects projects to the same mix of their views."""
    objects, mix = randn(6, 40, 3), randn(5, 6)
    standard, virtual = ((objects @ randn(3, 2)).flatten(1) for _ in range(2))
    assert_close(ops.transfer(mix @ standard, standard, virtual), mix @ virtual)


@pytest.mark.parametrize("ridge", [0.0, 0.7])
@pytest.mark.parametrize(
    "rows", [[0, 1, 2, 3], [0, 1, 1, 2, 0], list(range(16))], ids=["plain", "duplicates", "too_many"]
)
def test_fits_agree_with_numpy(rows, ridge):
    prototypes, novel, weights = randn(16, 12)[rows], randn(3, 12), randn(3, 12).clamp_min(0) + (randn(12) > -1)
    for given, each in ((None, [None] * 3), (weights, weights), (weights[0], [weights[0]] * 3)):
        expected = torch.stack([least_squares(n, prototypes, ridge, w) for n, w in zip(novel, each, strict=True)])
        assert_close(ops.coefficients(novel, prototypes, ridge=ridge, weights=given), expected)
    for i, row in enumerate(ops.leave_one_out(prototypes, ridge=ridge)):
        others = torch.arange(len(rows)) != i
        assert_close(row[others], least_squares(prototypes[i], prototypes[others], ridge))
        assert row[i] == 0


def test_float32_duplicates_share_a_coefficient():
    prototypes = torch.rand(20, 4096)
    found = ops.coefficients(prototypes[3], torch.cat([prototypes, prototypes[3:4]]))
    assert_close(found[[3, 20]], torch.full((2,), 0.5), atol=1e-4, rtol=0)


def test_rank_keeps_the_leading_axes():
    prototypes, novel = randn(7, 30), randn(30)
    left, values, right = torch.linalg.svd(prototypes, full_matrices=False)
    assert_close(ops.coefficients(novel, prototypes, rank=3), (right[:3] @ novel / values[:3]) @ left[:, :3].T)


def test_masked_pixels_may_be_nan():
    prototypes, mix, mask = randn(4, 30), randn(2, 4), randn(2, 30) > 0
    assert_close(ops.coefficients((mix @ prototypes).where(mask, torch.nan), prototypes, weights=mask), mix)


def test_rbf_agrees_with_its_formula_far_from_the_origin():
    vectors, centres, widths = torch.randn(5, 8) + 500, torch.randn(3, 8) + 500, torch.tensor([1.0, 2, 3])
    expected = torch.exp(-(vectors[:, None] - centres).square().sum(-1) / (2 * widths**2))
    assert_close(ops.gaussian_rbf(vectors, centres, widths), expected)


def test_an_rbf_layer_interpolates_its_examples_and_learns():
    examples, targets = randn(6, 4), randn(6, 2)
    layer = GaussianRBF(examples, 1.5, outputs=2).fit(examples, targets)
    assert_close(layer(examples), targets)
    layer(randn(3, 5, 4)).sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in layer.parameters())
