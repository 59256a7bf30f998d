import random

import numpy as np
import pytest
import torch

import vvtorch
from vvtorch.errors import ModelError
from vvtorch.recognition.networks import read_dlib


@pytest.fixture(scope="module")
def loaded(dlib_file):
    return vvtorch.load_model(dlib_file)


@pytest.fixture(scope="module")
def peer(dlib_file):
    return pytest.importorskip("dlib").face_recognition_model_v1(str(dlib_file))


@torch.no_grad()
def test_the_network_gives_dlibs_descriptor(loaded, peer, portrait_face):
    crops = torch.cat([loaded.recognizer.crops(portrait_face), torch.rand(1, 3, 150, 150)]).mul(255).round()
    chips = crops.byte().permute(0, 2, 3, 1).contiguous().numpy()
    expected = torch.tensor([list(peer.compute_face_descriptor(chip)) for chip in chips])
    torch.testing.assert_close(loaded.recognizer.net(crops), expected, atol=1e-5, rtol=0)


@torch.no_grad()
def test_our_crop_is_the_one_that_dlib_makes(loaded, peer, dlib_models, hopper):
    dlib = pytest.importorskip("dlib")
    pixels = np.asarray(hopper.reduce(2))
    (box,) = dlib.get_frontal_face_detector()(pixels)
    points = dlib.shape_predictor(str(dlib_models / "shape_predictor_5_face_landmarks.dat"))(pixels, box)
    theirs = torch.tensor(list(peer.compute_face_descriptor(pixels, points)))
    faces = loaded.faces([vvtorch.read_image(hopper.reduce(2))], *loaded.recognizer.crop)
    ours = loaded.recognizer.net(255 * loaded.recognizer.crops(faces))[0]
    assert (ours - theirs).norm() < 0.2  # dlib calls 0.6 a match.


def test_a_score_has_gradients_to_the_photo(loaded, draw):
    photos = draw([0, 1]).requires_grad_()
    (gradient,) = torch.autograd.grad(loaded(photos[:1], photos[1:]).sum(), photos)
    assert gradient.isfinite().all()
    assert gradient.flatten(1).any(1).all()


def test_a_saved_model_holds_the_weights(loaded, tmp_path):
    loaded.save(tmp_path / "model")
    assert vvtorch.load_model(tmp_path / "model").fingerprint() == loaded.fingerprint()


def test_a_damaged_file_gets_one_line_or_loads_usably(dlib_file, tmp_path):
    whole, path, chance = dlib_file.read_bytes(), tmp_path / "weights.dat", random.Random(0)
    # The file's structure lies about its layers' names. All else is weights, where a change may pass for a weight.
    landmarks = [0, *(whole.find(name) for name in (b"input_rgb", b"con_4", b"affine_", b"max_pool", b"add_prev"))]
    refused = 0
    for attempt in range(30):
        place = chance.choice(landmarks) + chance.randrange(48)
        noise = chance.randbytes(chance.randint(1, 8))
        damaged = [whole[:place], noise, whole[place + len(noise) :]]
        path.write_bytes(b"".join([damaged, damaged[:1], damaged[::2]][attempt % 3]))
        try:
            network = read_dlib(path)
        except ModelError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
            refused += 1
        else:
            assert all(weights.isfinite().all() for weights in network.parameters())
    assert refused >= 24


def test_other_files_are_named_for_what_they_are(dlib_models, dlib_file, tmp_path):
    with pytest.raises(ModelError, match="not dlib's face recognition network"):
        vvtorch.load_model(dlib_models / "mmod_human_face_detector.dat")
    (tmp_path / "weights.dat.bz2").write_bytes(b"BZh91AY&SY")
    with pytest.raises(ModelError, match="bunzip2"):
        vvtorch.load_model(tmp_path / "weights.dat.bz2")
    with pytest.raises(ModelError, match=r"only an \.onnx file takes --input"):
        vvtorch.load_model(dlib_file, "sface")
