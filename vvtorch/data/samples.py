"""A real photo that needs no download."""

from pathlib import Path


def portrait() -> Path:
    """The U.S. Navy's public-domain portrait of Grace Hopper, which matplotlib ships."""
    import matplotlib

    return Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
