import itertools
import threading

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2.functional import to_pil_image

from vvtorch import pipeline, read_image
from vvtorch.data import batches
from vvtorch.errors import UnreadableError


@pytest.fixture(scope="module")
def people(draw):
    return [to_pil_image(image) for image in draw(range(3))]


def pages_and_vectors(results):
    results = list(results)
    pages = [page for result in results for page in result.pages]
    places = [(result, face.index) for result in results for page in result.pages for face in page.faces]
    return pages, torch.stack([result.embeddings.vector[index] for result, index in places])


@pytest.mark.parametrize("batch_pixels", [1, 300_000, 8_000_000])
@pytest.mark.parametrize("threads", [1, 4])
def test_pages_come_in_order_whatever_their_sizes_and_faults(
    model, people, tmp_path, monkeypatch, batch_pixels, threads
):
    monkeypatch.setattr(batches, "_BATCH_PIXELS", batch_pixels)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    sized = [people[0].resize((320, 320)), people[1], people[2].resize((200, 200))]
    sized[0].save(tmp_path / "album.tif", save_all=True, append_images=sized[1:])
    photos = [sized[2], tmp_path / "missing.jpg", tmp_path / "album.tif", Image.new("L", (90, 60)), sized[0]]
    pages, vectors = pages_and_vectors(model.run(iter(photos)))
    assert [(page.index, len(page.faces)) for page in pages] == [(0, 1), (1, 0), *[(2, 1)] * 3, (3, 0), (4, 1)]
    assert isinstance(pages[1].picture, UnreadableError)
    assert (vectors @ vectors[1:4].T).argmax(1).tolist() == [2, 0, 1, 2, 0]


@torch.no_grad()
def test_files_and_tensors_give_the_same_vectors(model, people):
    grey = [person.convert("L") for person in people]
    _, vectors = pages_and_vectors(model.run(grey))
    torch.testing.assert_close(vectors, model.describe(map(read_image, grey)), atol=1e-3, rtol=0)


def test_an_endless_iterator_is_read_a_little_ahead_on_the_callers_thread(model, people, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_PIXELS", 300_000)
    buffer, readers = np.empty((160, 160, 3), np.uint8), []

    def frames():
        for person in itertools.cycle(people):
            readers.append(threading.current_thread())
            buffer[:] = person
            yield buffer

    _, vectors = pages_and_vectors([next(model.run(frames()))])
    assert (vectors @ vectors.T).triu(1).max() < 0.9
    assert len(readers) <= 2 * len(vectors)
    assert set(readers) == {threading.current_thread()}


def test_the_subject_is_the_largest_face_or_the_most_central(model, people):
    scene = Image.new("RGB", (700, 260), "grey")
    scene.paste(people[0].resize((240, 240)), (0, 10))
    scene.paste(people[1], (270, 50))

    def centres(subject):
        (result,) = pipeline.run(model.finder, None, [scene, scene], subject=subject)
        assert result.embeddings is None
        return [face.frame[0] for page in result.pages for face in page.faces]

    assert centres("all") == pytest.approx([120, 350, 120, 350], abs=10)
    assert centres("largest") == pytest.approx([120, 120], abs=10)
    assert centres("central") == pytest.approx([350, 350], abs=10)
