"""Setting the default threshold on prototype people whom a recognizer was not trained on."""

import torch

from vvtorch import ops
from vvtorch.data.prototypes import Prototypes
from vvtorch.recognition import PatchRecognizer, Threshold
from vvtorch.training.recognizer import pooled
from vvtorch.training.sittings import Sittings


@torch.no_grad()
def fit_threshold(
    recognizer: PatchRecognizer, prototypes: Prototypes, bank: Sittings
) -> tuple[Threshold, dict[str, dict[str, float]]]:
    """Fit to `bank`, which starts with its photos as taken. Also gives each set's rank-1 and share named rightly."""
    records = [prototypes.records[photo] for photo in bank.photo.tolist()]
    person, usual = prototypes.person[bank.photo], prototypes.usual[bank.photo]
    rows, fits, tables = recognizer.rows(*pooled(recognizer, bank.stored_halves(recognizer))), {}, {}
    for name in sorted({record.set for record in records}):
        # Each person's first frontal sitting is enrolled, and their other photos are probes.
        fronts = {r.person: i for i, r in reversed(list(enumerate(records))) if (r.set, r.yaw, r.pitch) == (name, 0, 0)}
        enrolled = torch.tensor(list(fronts.values()))
        probes = usual & torch.isin(person, person[enrolled]) & ~torch.isin(bank.photo, bank.photo[enrolled])
        scores, same = recognizer.compare(rows[probes], rows[enrolled]).cpu(), person[probes, None] == person[enrolled]
        wrong = scores[~same].view(len(scores), -1)
        likeness = recognizer.likeness(rows[probes], rows[enrolled]).cpu()
        tables[name] = scores, likeness, same.gather(1, scores.argmax(1, keepdim=True))[:, 0]
        terms = torch.stack([torch.ones_like(likeness), likeness.clamp_min(0)])[:, ~same]
        line, variance = ops.coefficients(wrong.flatten(), terms), wrong.var(1).mean()
        doubt = ((wrong.flatten() - line @ terms).var() - variance).maximum(variance / 4)
        level, slope = line.tolist()
        fits[wrong.mean().item()] = Threshold(level, slope, doubt.sqrt().item(), variance.sqrt().item())
    # Users' cameras are unfamiliar, so the set whose strangers score highest is the one to go by.
    threshold, report = fits[max(fits)], {}
    for name, (scores, likeness, right) in tables.items():
        named = scores.amax(1) >= threshold(scores, likeness, scores.shape[1])
        report[name] = {"rank1": right.float().mean().item(), "named_right": (right & named).float().mean().item()}
    return threshold, report
