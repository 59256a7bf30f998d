"""From the options that several commands share to a model, a gallery and a list of photos."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

from vvtorch.cli.output import counted, say
from vvtorch.data.folders import Listing, list_photos
from vvtorch.devices import pick_device
from vvtorch.errors import UnreadableError
from vvtorch.gallery.gallery import Gallery
from vvtorch.gallery.remembering import DEFAULT
from vvtorch.loading import load_model
from vvtorch.model import Model

T = TypeVar("T")


def chosen_model(args: Namespace) -> Model:
    """The model of `--model` and `--input`, on `--device`."""
    device = pick_device(args.device)
    return load_model(None if args.model == DEFAULT else args.model, args.input).to(device)


def open_gallery(args: Namespace, *, must_exist: bool = True) -> Gallery:
    """The command's gallery, with the model that is given or else the one that it remembers."""
    gallery = Gallery(args.gallery, args.model, pick_device(args.device), input=args.input)
    if must_exist:
        gallery.store.version()
    return gallery


def set_finder(model: Model, args: Namespace) -> None:
    """Apply `--detector` and `--smallest`."""
    if args.detector == "yunet":
        from vvtorch.nn.yunet import YuNetFinder  # Importing kornia takes a second.

        model.finder = YuNetFinder(model.get_submodule("finder.landmarker")).to(model.device)  # type: ignore[arg-type]
    if args.smallest:
        model.finder.smallest = args.smallest


def listed_photos(paths: list[str]) -> Listing:
    """The photos that the paths stand for, of which there is at least one."""
    listing = list_photos(paths)
    if not listing.photos:
        report_passed_over(listing)
        raise UnreadableError(f"{', '.join(paths)}: no photos found")
    return listing


def report_passed_over(listing: Listing) -> None:
    """Say which files and folders a search left out."""
    if others := listing.passed_over:
        kinds = ", ".join(f"{count} {suffix or 'with no extension'}" for suffix, count in others.most_common())
        say(f"passed over {counted(others.total(), 'file')} that held no photo: {kinds}")
    for folder in listing.outputs:
        say(f"passed over {folder}, which holds vvtorch's own output")


def progress(results: Iterable[T], total: int) -> Iterator[T]:
    """A bar on a terminal, once the work has taken a second."""
    return iter(tqdm(results, total=total, unit="photo", disable=None, leave=False, delay=1))
