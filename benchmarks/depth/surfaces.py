"""Simulated surfaces: the precision on slanted planes, and what is said of blank paint and of cabinets."""

import numpy as np
from peer import matchers

from stereo import simulation
from stereo.depth import Rectification

geometry = Rectification(simulation.stereo_rig(image_size=(640, 480)))


def errors(scene):
    """Give each matcher's disparity less the truth."""
    left, right = (simulation.render(scene, geometry.rig[name], seed=seed) for seed, name in enumerate(geometry.names))
    truth = geometry.focal_px * geometry.baseline_m / left.z_m + geometry.offset_px
    return {name: job() - truth for name, job in matchers(left.image, right.image, 160, -16).items()}


def row(title, cells):
    print(f"| {title} | {' | '.join(cells)} |")


print("| Simulated | SGBM 3-way | fast | accurate |\n|---|---|---|---|")
for tilt_deg, bearing_deg in [(3, 90), (15, 45), (30, 0), (30, 90), (45, 45)]:
    plane = simulation.plane_scene(
        1.0, tilt_rad=np.radians(tilt_deg), bearing_rad=np.radians(bearing_deg), seed=tilt_deg
    )
    inner = [error[16:-16, 112:-16] for error in errors(plane).values()]
    title = f"Plane tilted {tilt_deg} degrees about an axis at {bearing_deg}: RMS px (density %)"
    row(title, [f"{np.sqrt(np.nanmean(error**2)):.3f} ({100 * np.isfinite(error).mean():.0f})" for error in inner])

plane = simulation.plane_scene(1.0)
pair = [simulation.render(plane, camera, noise=0).image[..., 0].astype(float) for camera in geometry.rig.values()]
shift = round(geometry.focal_px * geometry.baseline_m + geometry.offset_px)
pair[0][:, 320:], pair[1][:, 320 - shift :] = 150, 150
for noise in (0, 2, 6):
    noisy = np.rint(pair + np.random.default_rng(noise).normal(0, noise, np.shape(pair))).clip(0, 255).astype(np.uint8)
    halves = [job()[:, 320:] for job in matchers(*noisy, 128).values()]
    row(f"Blank half with noise of {noise}: NaN %", [f"{100 * np.isnan(half).mean():.1f}" for half in halves])

cabinets = np.abs([list(errors(simulation.cabinet_scene(seed)).values()) for seed in range(6)]).swapaxes(0, 1)
row("Six cabinets: pixels within 2 px %", [f"{100 * np.mean(each <= 2):.1f}" for each in cabinets])
row("Six cabinets: pixels wrong by more %", [f"{100 * np.mean(each > 2):.1f}" for each in cabinets])
