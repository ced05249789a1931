"""How much depth is wrong on meshes, louvres, rows of breakers and cables."""

import numpy as np
import sheets
from peer import sgbm

import stereo

LEVELS = 208
# The pitches or widths, in pixels. Each is drawn before a boldly and a faintly mottled wall.
SIZES = {
    sheets.mesh: (18, 28, 45, 70, 100),
    sheets.louvre: (20, 45, 90),
    sheets.breakers: (30, 60, 85, 130),
    sheets.cable: (3, 5, 8, 14),
    sheets.level_cable: (3, 5, 8, 14),
}
MATCHERS = {
    "SGBM 3-way": lambda *pair: sgbm(*pair, LEVELS),
    "fast": lambda *pair: stereo.match(*pair, 0, LEVELS - 1, threads=1),
    "fast, range surveyed": lambda *pair: stereo.match(*pair, threads=1),
    "accurate": lambda *pair: stereo.match(*pair, 0, LEVELS - 1, "accurate", threads=1),
}

random = np.random.default_rng(1)
print(f"| Over 10% off: mean, worst (right) % | {' | '.join(MATCHERS)} |\n" + "|---" * (1 + len(MATCHERS)) + "|")
for draw, sizes in SIZES.items():
    shares, is_cable = [], draw in (sheets.cable, sheets.level_cable)
    for scene in (draw(random, size, contrast) for size in sizes for contrast in (35, 5)):
        left, right, shown = sheets.photograph(scene, random)
        truth, scored = np.array([sheet.disparity for sheet in scene])[shown], shown >= is_cable
        with np.errstate(divide="ignore"):
            errors = [np.abs(truth / match(left, right) - 1)[scored] for match in MATCHERS.values()]
        shares.append([(100 * np.mean(error > 0.1), 100 * np.mean(error <= 0.1)) for error in errors])
    cells = (f"{wrong.mean():.1f}, {wrong.max():.1f} ({good.mean():.0f})" for wrong, good in np.moveaxis(shares, 0, -1))
    title = f"{draw.__name__.replace('_', ' ').capitalize()} ({len(shares)}), of the {'cable' if is_cable else 'image'}"
    print(f"| {title} | {' | '.join(cells)} |", flush=True)
