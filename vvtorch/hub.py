"""Weights from the Hugging Face hub. No other code uses the network, and this only for a name that asks it to."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from vvtorch.errors import ModelError
from vvtorch.recognition.networks.onnx_graph import extra, gist

SCHEME = "hf://"


@dataclass(frozen=True)
class Published:
    """A file on the hub that has a short name here."""

    address: str
    sha256: str
    input: str
    """How it wants its pixels; see `vvtorch.recognition.networks.INPUTS`."""


NAMED = {
    # OpenCV's SFace, under the Apache 2.0 licence. The digest is the one that opencv_zoo records.
    "sface": Published(
        "hf://opencv/face_recognition_sface/face_recognition_sface_2021dec.onnx",
        "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
        "sface",
    )
}


def download(address: str) -> Path:
    """The local copy of `hf://owner/repo/file`, or of `hf://owner/repo@revision/file`.

    The hub is asked only if its cache lacks the file. So later commands work offline, and a gallery's model does not
    change when its publisher uploads another.

    Raises:
        ModelError: The address is malformed, or the file cannot be had.
    """
    owner, repo, file = [*address.removeprefix(SCHEME).split("/", 2), "", ""][:3]
    repo, _, revision = repo.partition("@")
    if not (owner and repo) or {"", ".", ".."} & set(file.split("/")):
        raise ModelError(f"{address}: not a file on the hub; expected {SCHEME}owner/repo/file")
    hub = extra("huggingface_hub", "hub")
    wanted = {"repo_id": f"{owner}/{repo}", "filename": file, "revision": revision or None}
    try:
        cached = hub.try_to_load_from_cache(**wanted)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(**wanted))
    except Exception as error:  # Its errors come from whichever HTTP library that version of it uses.
        raise ModelError(f"{address}: cannot be downloaded ({gist(error.__cause__ or error)})") from None


def download_named(name: str) -> Path:
    """The local copy of one of `NAMED`, checked against its digest."""
    published = NAMED[name]
    path = download(published.address)
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != published.sha256:
        raise ModelError(f"{name}: {path.resolve()} is not the published file (its SHA-256 is {found}); delete it")
    return path
