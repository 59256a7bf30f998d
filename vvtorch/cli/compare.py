"""`compare`."""

from argparse import Namespace

from vvtorch.cli.output import as_json, say
from vvtorch.cli.setup import chosen_model, set_finder
from vvtorch.gallery import comparing


def compare(args: Namespace) -> int:
    """Say whether the largest faces of two photos are one person's."""
    model = chosen_model(args)
    set_finder(model, args)
    answer = comparing.compare(*args.photos, model=model, rate=args.rate, threshold=args.threshold)
    for photo, faces in zip(args.photos, answer.faces, strict=True):
        if faces > 1:
            say(f"{photo}: took the largest of {faces} faces")
    if answer.reason:
        say(answer.reason)
    if args.json:
        print(as_json({"score": round(answer.score, 3), "needed": round(answer.needed, 3), "same": answer.same}))
    else:
        verdict = "the same person" if answer.same else "cannot tell" if answer.reason else "no match"
        print(f"{verdict}: score {answer.score:z.2f}, needed {answer.needed:z.2f}")
    return 0
