from dataclasses import replace

import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from tests.objects import KNOTS, MIDDLE, SIZE, batch, hills, spheres
from tests.ops.patterns import grid, waves
from vvtorch import frames, nn, read_image, synthesis
from vvtorch.synthesis.transform import RandomTurn


def linear_class(count):
    return hills(
        torch.randn(count, 3), torch.randn(count, 3).softmax(1), [20.0, 0, -20]
    )  # From the front, height cannot be seen.


def errors(views, truth):
    landmarks = (views.landmarks - truth.landmarks)[..., :2].norm(dim=-1).max().item()
    return landmarks, (views.image - truth.image)[MIDDLE].abs().mean().item()


def test_linear_classes_are_exact_on_a_linear_class(device):
    prototypes, novel = linear_class(8), linear_class(3)
    classes = synthesis.LinearClasses(nn.Points(), nn.Points(), nn.LinearBasis(1e-4), nn.LinearBasis(1e-6))
    classes.fit(prototypes)
    for views, truth in ((classes(novel[:, 0]), novel), (classes.held_out(prototypes[:, 0]), prototypes)):
        landmarks, grey = errors(views, truth)
        assert landmarks < 0.1
        assert grey < 0.01


def test_the_kl_basis_limits_the_views_to_that_many_axes():
    classes = synthesis.LinearClasses(nn.Points(), nn.Points(), components=1).fit(linear_class(8))
    spread = torch.linalg.svdvals(classes(linear_class(6)[:, 0]).image[:, 1].flatten(1))
    assert spread[2] < 1e-4 * spread[0] < spread[1]


@pytest.mark.parametrize("prototype", [1, "closest", "combination"])
def test_parallel_deformation_comes_nearer_than_the_photo(prototype, device):
    novel = linear_class(4)
    deform = synthesis.ParallelDeformation(nn.Points(), nn.Points(), prototype).fit(linear_class(8))
    assert errors(deform(novel[:, 0]), novel)[1] < 0.5 * errors(novel[:, :1], novel)[1]


def test_the_closest_prototype_of_a_twin_is_exact():
    shapes, yaws = torch.randn(4, 3), [0.0, 20]
    prototypes, twins = (hills(shapes, torch.randn(4, 3).softmax(1), yaws) for _ in range(2))
    views = synthesis.ParallelDeformation(nn.Points(), nn.Points(), "closest").fit(prototypes)(twins[:, 0])
    landmarks, grey = errors(views, twins)
    assert landmarks < 0.15
    assert grey < 0.005


def test_flows_are_concatenated_over_the_frames_between():
    steps = torch.tensor([0.0, 12, 4, 8])
    poses = torch.stack([steps, 0 * steps], 1)

    def sliding(seed):
        images = torch.stack([waves(grid(SIZE) - pose[:, None, None], seed) for pose in poses])
        return batch(images, KNOTS + 31.5 + poses[:, None], poses)[None]

    views = synthesis.ParallelDeformation(nn.Points(), nn.OpticalFlow()).fit(sliding(0))(sliding(1)[:, 0])
    assert errors(views, sliding(1))[1] < 0.01


def test_virtual_lighting_matches_a_lambertian_rendering(device):
    lamps = [[0.0, 0, 1], [0.6, 0, 0.8], [0, -0.8, 0.6]]
    novel = spheres([24.0], [5], lamps)
    views = synthesis.virtual_lighting(nn.Points()).fit(spheres([27.0], [0], lamps))(novel[:, 0])
    assert errors(views, novel)[1] < 0.003 < 0.04 < errors(novel[:, :1], novel)[1]


def test_a_virtual_smile_widens_the_mouth(model, hopper):
    smile = synthesis.virtual_expression().fit(nn.eye_normalised(synthesis.smiling_examples(model.prior)))
    marks = smile(nn.eye_normalised(model.faces(read_image(hopper)))).landmarks[0]
    neutral, smiling = marks[:, frames.RIGHT_MOUTH, 0] - marks[:, frames.LEFT_MOUTH, 0]
    assert smiling > 1.1 * neutral


def test_nine_views_around_m4_and_their_mirrors_make_the_grid(model):
    poses = torch.cartesian_prod(torch.tensor([15.0, 0, 30]), torch.tensor([0.0, 15, -15]))
    examples = nn.eye_normalised(synthesis.turning_examples(model.prior, poses, people=2))
    turn = synthesis.Mirrored(synthesis.ParallelDeformation(nn.Segments(), nn.Segments()), model.prior).fit(examples)
    views = turn(examples[1:, 0])[0, :]
    assert sorted(views.pose.tolist()) == sorted(synthesis.pose_grid().tolist())
    assert frames.pose_of(views.landmarks)[9:, 0].max() < 0


def test_an_unfitted_synthesizer_says_so():
    with pytest.raises(RuntimeError, match="call its fit first"):
        synthesis.LinearClasses(nn.Points())(linear_class(1)[:, 0])


def test_the_priors_views_are_whole_and_still_the_same_person(model, hopper, draw):
    photo = read_image(hopper)
    views = model.views(photo)[0, :]
    assert views.valid[..., 64:192, 64:192].float().mean() > 0.995
    assert (views.pose - synthesis.pose_grid()).abs().max() < 4
    scores = model(views.image[5:10], [photo, *draw(range(3))])
    assert scores[:, 0].min() > 0.5 > scores[:, 1:].max()


def test_views_are_differentiable_in_the_face(model):
    faces = synthesis.SyntheticPeople(model.prior)([0], torch.zeros(2))
    faces = replace(faces, image=faces.image.requires_grad_(), landmarks=faces.landmarks.requires_grad_())
    views = synthesis.PriorDeformation(model.prior)(faces, torch.tensor([[30.0, 10]]))
    for gradient in torch.autograd.grad(views.image.square().sum(), [faces.image, faces.landmarks]):
        assert 0 < gradient.abs().sum() < torch.inf


def test_random_turns_work_in_loader_workers(model, hopper, tmp_path):
    (tmp_path / "grace").mkdir()
    for index in range(4):
        hopper.reduce(2).save(tmp_path / "grace" / f"{index}.png")
    steps = v2.Compose([RandomTurn(model.finder, model.prior), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    photos = torch.cat([x for x, _ in DataLoader(ImageFolder(tmp_path, steps), 2, num_workers=2)])
    original = read_image(hopper.reduce(2))
    assert torch.pdist(model.finder(photos).pose).min() > 1
    assert model(photos, original).min() > 0.5
    torch.testing.assert_close(photos[..., -30:, :], original[:, -30:].expand(4, -1, -1, -1), atol=0.005, rtol=0)


def test_a_random_turn_keeps_types_and_passes_the_rest(model, draw):
    turn, blank = RandomTurn(model.finder, model.prior), Image.new("L", (50, 40), 9)
    image, label = turn(tv_tensors.Image((draw([0])[0] * 255).byte()), torch.tensor(3))
    assert (type(image), image.dtype, label) == (tv_tensors.Image, torch.uint8, 3)
    assert turn(blank) == blank


def test_keypoints_boxes_and_masks_turn_with_the_picture(model, draw):
    photo = draw([0])[0]
    points = model.finder(photo[None]).landmarks[0, list(frames.FIVE_POINTS), :2].detach()
    around_nose = torch.cat([points[2] - 4, points[2] + 4]).round()
    mask = torch.zeros(160, 160, dtype=torch.uint8)
    left, top, right, bottom = around_nose.long().tolist()
    mask[top : bottom + 1, left : right + 1] = 7
    turned, moved, mask, box = RandomTurn(model.finder, model.prior, yaw=30)(
        photo,
        tv_tensors.KeyPoints(points, canvas_size=(160, 160)),
        tv_tensors.Mask(mask),
        tv_tensors.BoundingBoxes(around_nose, format="XYXY", canvas_size=(160, 160)),
    )
    found = model.finder(turned[None]).landmarks[0, list(frames.FIVE_POINTS), :2]
    assert (moved - points).norm(dim=1).min() > 0.5 < (moved[2] - points[2]).norm() - 1
    assert (moved - found).norm(dim=1).mean() < (points - found).norm(dim=1).mean() / 2
    assert mask.unique().tolist() == [0, 7]
    torch.testing.assert_close(mask.nonzero().float().mean(0).flip(0), moved[2], atol=1.5, rtol=0)
    torch.testing.assert_close(box[0].view(2, 2).mean(0), moved[2], atol=1.5, rtol=0)


def test_a_random_turn_takes_alpha_and_batches(model, draw, hopper):
    turn = RandomTurn(model.finder, model.prior)
    assert turn(hopper.convert("RGBA")).getchannel("A").getextrema() == (255, 255)
    batch = torch.cat([draw(range(2)), torch.zeros(1, 3, 160, 160)])
    assert ((turn(batch) - batch).abs().amax((1, 2, 3)) > 0.01).tolist() == [True, True, False]


def test_regional_linear_classes_with_the_residual_keep_a_novel_texture(model, draw):
    poses = torch.tensor([[0.0, 0], [15, 0], [-15, 0]])
    examples = nn.eye_normalised(synthesis.turning_examples(model.prior, poses, 12))
    prototypes, novel = examples[:8], examples[8:]

    def error(**options):
        classes = synthesis.LinearClasses(nn.Segments(), texture=nn.CrossValidatedBasis(), **options)
        views = synthesis.Mirrored(classes, model.prior, doubled=True).fit(prototypes)(novel[:, 0])
        return (views.image[:, 1] - novel.image[:, 1])[..., 35:80, 40:70].square().mean()

    regions = [frames.LEFT_IRIS, frames.RIGHT_IRIS, frames.NOSE_TIP, 13]
    assert error(regions=regions, residual=True) < error(regions=regions) < error()
