"""`list`, `rename` and `remove`, which need only the gallery's file and so start at once."""

from argparse import Namespace

from vvtorch.cli.output import as_json, counted, padded, say
from vvtorch.errors import GalleryError
from vvtorch.gallery.store import Store


def list_people(args: Namespace) -> int:
    """Print each name with its number of photos."""
    if args.photos or args.crops:
        from vvtorch.cli.photos import list_photos  # It needs the model, and so torch.

        return list_photos(args)
    people = Store(args.gallery).people()
    width = max(map(len, people), default=0)
    for name, photos in people.items():
        row = f"{padded(name, width)}  {counted(photos, 'photo')}"
        print(as_json({"name": name, "photos": photos}) if args.json else row)
    if not people:
        say(f"{args.gallery}: nobody is enrolled")
    return 0


def rename(args: Namespace) -> int:
    """Give a person another name."""
    photos = Store(args.gallery).rename(args.old, args.new, merge=args.merge)
    say(f"{args.old} is now {args.new}, with {counted(photos, 'photo')}")
    return 0


def remove(args: Namespace) -> int:
    """Erase each name. One that is not there does not stop the others."""
    store = Store(args.gallery)
    status = 0
    store.version()
    for name in dict.fromkeys(args.names):
        try:
            say(f"removed {counted(store.remove(name, args.id or args.photo), 'photo')} of {name}")
        except GalleryError as error:
            say(str(error))
            status = 1
    return status
