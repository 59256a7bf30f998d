"""`landmarks`."""

import os
from argparse import Namespace

from vvtorch.cli.output import counted, say
from vvtorch.data.folders import list_photos
from vvtorch.data.points import write_points
from vvtorch.data.sets import MOST_LFW_PHOTOS, Record, read_set
from vvtorch.errors import DataError, UsageError
from vvtorch.training.labels.labelling import label


def landmarks(args: Namespace) -> int:
    """Label the photos of a folder, or of the public sets in it."""
    output = args.output or args.folder / "landmarks.npz"
    if os.path.lexists(output):
        raise UsageError(f"{output}: it is there already; give another name with -o")
    if not output.parent.is_dir():
        raise UsageError(f"{output.parent}: no such folder")
    if args.sets:
        records = [record for name in args.sets for record in read_set(args.folder, name)]
        records = [record for record in records if (record.number or 0) <= MOST_LFW_PHOTOS]
    else:
        files = (os.path.relpath(path, args.folder) for path in list_photos([args.folder]).paths)
        records = [Record(file.replace(os.sep, "/"), "folder", "", prototype=True) for file in files]
    labels = label(args.folder, records)
    if not labels:
        raise DataError(f"{args.folder}: no photo with a face that MediaPipe finds")
    write_points(output, labels)
    say(f"wrote {output}, with model-labelled landmarks for {len(labels)} of {counted(len(records), 'photo')}")
    return 0
