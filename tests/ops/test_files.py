import struct

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from vvtorch.data.flows import read_flow, write_flow
from vvtorch.errors import UnreadableError


@pytest.fixture
def flow():
    return 40 * torch.randn(2, 5, 7)


def test_flo_files_agree_with_opencv(flow, tmp_path):
    write_flow(tmp_path / "ours.flo", flow)
    cv2.writeOpticalFlow(str(tmp_path / "theirs.flo"), flow.permute(1, 2, 0).contiguous().numpy())
    assert (tmp_path / "ours.flo").read_bytes() == (tmp_path / "theirs.flo").read_bytes()
    assert torch.equal(read_flow(tmp_path / "theirs.flo"), flow)


def test_kitti_files_follow_the_development_kit(flow, tmp_path):
    write_flow(tmp_path / "ours.png", flow)
    blue, green, red = np.moveaxis(cv2.imread(str(tmp_path / "ours.png"), cv2.IMREAD_UNCHANGED), -1, 0)
    assert (blue == 1).all()
    assert np.abs((np.stack([red, green]) - 2.0**15) / 64 - flow.numpy()).max() <= 1 / 128
    cv2.imwrite(str(tmp_path / "theirs.png"), np.array([[[1, 32768 - 96, 32768 + 16], [0, 0, 0]]], np.uint16))
    expected = torch.tensor([[[0.25, torch.nan]], [[-1.5, torch.nan]]])
    assert_close(read_flow(tmp_path / "theirs.png"), expected, equal_nan=True)


@pytest.mark.parametrize("name", ["a.flo", "a.png", "A.PNG"])
def test_unknown_flow_stays_unknown(flow, tmp_path, name):
    valid = torch.rand(1, 5, 7) > 0.3
    flow[0, 0, 0] = torch.inf
    write_flow(str(tmp_path / name), flow, valid)
    valid[0, 0, 0] = False
    assert_close(read_flow(tmp_path / name), flow.where(valid, torch.nan), equal_nan=True, atol=1 / 128, rtol=0)


def test_bad_files_get_one_line(flow, tmp_path):
    for name in ("cut.flo", "cut.png"):
        write_flow(tmp_path / name, flow)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:70])
    (tmp_path / "huge.flo").write_bytes(b"PIEH" + struct.pack("<ii", 2**30, 2**30))
    (tmp_path / "empty.flo").touch()
    cv2.imwrite(str(tmp_path / "photo.png"), np.zeros((4, 4, 3), np.uint8))
    causes = {
        "cut.flo": "expected 292",
        "cut.png": "damaged",
        "huge.flo": "claims",
        "empty.flo": "not a .flo",
        "photo.png": "16-bit",
        "missing.flo": "No such file",
        "flow.txt": "suffix",
    }
    for name, cause in causes.items():
        with pytest.raises(UnreadableError, match=f"{name}: .*{cause}"):
            read_flow(tmp_path / name)


def test_a_flow_that_kitti_cannot_hold_leaves_the_old_file(flow, tmp_path):
    write_flow(tmp_path / "a.png", flow)
    with pytest.raises(ValueError, match="under 512"):
        write_flow(tmp_path / "a.png", flow + 600)
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]
    assert_close(read_flow(tmp_path / "a.png"), flow, atol=1 / 128, rtol=0)
