from dataclasses import replace

import pytest
import torch

from tests.objects import KNOTS, MIDDLE, SIZE, batch
from tests.ops.patterns import grid, waves
from vvtorch import frames, nn, ops
from vvtorch.nn.light import to_grey
from vvtorch.nn.pyramid import Pyramid
from vvtorch.synthesis import SyntheticPeople, pose_grid, turning_examples


def shifted(shifts, seeds):
    images = torch.stack([waves(grid(SIZE) - s[:, None, None], k) for s, k in zip(shifts, seeds, strict=True)])
    return batch(images, KNOTS.to(shifts) + 31.5 + shifts[:, None], 0 * shifts)


@pytest.mark.parametrize("correspondence", [nn.Segments([(0, 4), (4, 24), (20, 24)]), nn.Points(), nn.OpticalFlow()])
def test_a_set_is_vectorized_against_its_own_mean(correspondence, device):
    shifts = torch.tensor([[2.0, 1], [0, -2], [4, 1], [2, 0]])
    mean, found = nn.vectorize(shifted(shifts, [0] * 4), correspondence)
    centred = (shifts - shifts.mean(0))[..., None, None]
    assert (found.flow - centred)[MIDDLE].abs().mean() < 0.1
    assert (mean.image - shifted(shifts.mean(0, keepdim=True), [0]).image)[MIDDLE].abs().mean() < 0.01


def test_every_view_of_a_set_gets_its_own_mean_in_one_call():
    faces = shifted(torch.randn(6, 2), [0, 1] * 3).map(lambda x: x.unflatten(0, (3, 2)))
    together, alone = nn.vectorize(faces, nn.OpticalFlow())[1], nn.vectorize(faces[:, 1], nn.OpticalFlow())[1]
    torch.testing.assert_close(together.flow[:, 1], alone.flow, atol=1e-2, rtol=0)


def test_the_vectorizer_relates_objects_too_unlike_for_flow(device):
    def objects(shifts, seeds):
        own, common = shifted(torch.tensor(shifts), seeds), shifted(torch.tensor(shifts), [9] * len(seeds))
        return batch(own.image.lerp(common.image, 0.55), own.landmarks, own.pose)

    vectorizer = nn.ImageVectorizer(nn.Points(), iterations=8).fit(objects([[0.0, 0]] * 4, range(4)))
    one, other, truth = objects([[-1.0, 0.5]], [0]), objects([[1.0, -0.5]], [1]), torch.tensor([2.0, -1])[:, None, None]
    assert (vectorizer(one, other) - truth)[MIDDLE].abs().mean() < 0.3
    assert (nn.OpticalFlow()(one, other) - truth)[MIDDLE].abs().mean() > 0.8


def test_eye_normalising_puts_the_irises_in_place_and_moves_the_picture_with_them(model):
    faces = SyntheticPeople(model.prior)([0, 1], torch.tensor([20.0, 10]))
    normal = nn.eye_normalised(faces, 101, 40)
    eyes = normal.landmarks[:, [frames.LEFT_IRIS, frames.RIGHT_IRIS], :2]
    torch.testing.assert_close(eyes, torch.tensor([[30.0, 24], [70, 24]]).expand(2, -1, -1), atol=1e-3, rtol=0)
    before, after = (ops.sample(f.image, f.landmarks[:, :200, :2].mT[..., None]) for f in (faces, normal))
    assert (before - after).abs().mean() < 0.01


def test_eye_normalising_broadcasts(model):
    faces = SyntheticPeople(model.prior)([0, 1], torch.zeros(2))
    shared, repeated = (replace(faces, valid=faces.valid[index]) for index in ([0], [0, 0]))
    torch.testing.assert_close(nn.eye_normalised(shared).tensors(), nn.eye_normalised(repeated).tensors())


@pytest.mark.parametrize("basis", [nn.LinearBasis(), nn.RegularizationNetwork(ridge=0)])
def test_a_prototype_is_its_own_combination(basis):
    prototypes = torch.randn(6, 30).double()
    torch.testing.assert_close(basis(prototypes, prototypes), torch.eye(6).double())


def test_the_networks_held_out_fits_equal_separate_ones():
    network, prototypes = nn.RegularizationNetwork(ridge=0.1), torch.randn(6, 30).double()
    gram = ops.gaussian_rbf(prototypes, prototypes, 2 * prototypes.var(0, correction=0).sum().sqrt())
    for index, row in enumerate(network.held_out(prototypes)):
        others = torch.arange(6) != index
        alone = torch.linalg.solve(gram[others][:, others] + 0.1 * torch.eye(5).double(), gram[index, others])
        torch.testing.assert_close(row[others], alone)


@torch.no_grad()
def test_the_template_finder_places_the_irises_of_rolled_people(model):
    finder = nn.TemplateFinder(0.15, 0.3).fit(turning_examples(model.prior, pose_grid(20, 10, 3, 1), people=10))
    faces = SyntheticPeople(model.prior)([20, 21, 22], torch.tensor([[15.0, 0], [0, 5], [-20, 0]]))
    where = torch.tensor([79.5, 79.5, 1.1, 0.35])
    photos = ops.sample(to_grey(faces.image), frames.place_grid(frames.unit_grid(160, 160, where), where))
    truth = frames.place(faces.landmarks, frames.invert(where)) + 79.5
    found = finder(Pyramid(photos))
    assert (found.landmarks - truth)[:, [frames.LEFT_IRIS, frames.RIGHT_IRIS, 98], :2].norm(dim=-1).max() < 3
    assert found.pose[0, 0] > 0 > found.pose[2, 0]
