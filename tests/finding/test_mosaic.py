import itertools
import random

import pytest
import torch

from vvtorch.nn.finding.detector import Detector
from vvtorch.nn.finding.mosaic import Level, Mosaic, mosaics, pack
from vvtorch.nn.finding.overlaps import repeats
from vvtorch.nn.finding.pyramid_list import PyramidList
from vvtorch.nn.pyramid import Pyramid


def levels_of(*sizes):
    return [Level(torch.rand(count, 1, height, width), 0, 1, 1) for count, height, width in sizes]


def test_packed_blocks_lie_inside_and_apart():
    blocks = [(random.randint(1, 40), random.randint(1, 40)) for _ in range(60)]
    corners, size = pack(blocks)
    covered = torch.zeros(size)
    for (top, left), (height, width) in zip(corners, blocks, strict=True):
        covered[top : top + height, left : left + width] += 1
    assert covered.max() == 1
    assert covered.sum() == sum(height * width for height, width in blocks)
    assert covered.mean() > 0.8


@torch.no_grad()
def test_a_mosaic_in_strips_scores_each_picture_as_it_would_alone():
    detector = Detector()
    levels = levels_of((1, 519, 2100), (3, 64, 64), (2, 35, 71), (1, 1, 1), (2, 20, 12))
    mosaic = Mosaic(levels)
    outputs = detector.scan(mosaic.sheet, mosaic.owner >= 0)
    alone = itertools.chain.from_iterable(detector(level.pictures)[0] for level in levels)
    for (top, left, *_), logits in zip(mosaic.pictures.tolist(), alone, strict=True):
        height, width, _ = logits.shape
        torch.testing.assert_close(outputs[top : top + height, left : left + width, :, 0], logits, atol=1e-4, rtol=0)


def test_a_panorama_and_a_tall_strip_make_no_vast_sheet():
    sheets = [mosaic.sheet.numel() for mosaic in mosaics([levels_of((1, 40, 4000)), levels_of((1, 4000, 40))])]
    assert sum(sheets) < 2 * (2 * 40 * 4000)


@pytest.mark.parametrize("count", [0, 1, 1500])
def test_repeats_against_all_pairs_at_once(count):
    photo, where = torch.randint(3, (count,)), torch.rand(count, 4) * torch.tensor([600, 600, 30, 1]) + 10
    size = where[:, 2:3]
    near = (where[:, None, :2] - where[:, :2]).norm(dim=-1) < 0.5 * size.maximum(size.T)
    alike = (size / size.T).log().abs() < torch.tensor(1.6).log()
    expected = (near & alike & (photo[:, None] == photo)).tril(-1).any(1)
    assert torch.equal(repeats(photo, where, 0.5, 1.6), expected)


def test_photos_are_numbered_through_all_pyramids():
    stacks = [torch.rand(2, 1, 40, 50), torch.rand(1, 1, 33, 33), torch.rand(3, 1, 60, 20)]
    photos, each = PyramidList([Pyramid(stack) for stack in stacks]), [photo for stack in stacks for photo in stack]
    where = torch.tensor([[10.0, 12, 8, 0.3]])
    alone = [Pyramid(each[index][None]).crop(torch.tensor([0]), where, 8, 1.0) for index in (1, 1, 4)]
    torch.testing.assert_close(photos.crop(torch.tensor([1, 1, 4]), where.expand(3, 4), 8, 1.0), torch.cat(alone))
    turned = photos.take([1, 3, 5], quarter_turns=1)
    assert turned.sizes == [(50, 40), (20, 60), (20, 60)]
    assert torch.equal(turned.pyramids[1].photos[1], each[5].rot90(1, (1, 2)))
