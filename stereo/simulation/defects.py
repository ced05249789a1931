"""Defects, each drawn around the centre of the canvas that it is given and returned with its exact extent."""

import numpy as np

from stereo.simulation.canvas import Canvas
from stereo.simulation.equipment import BOLT_RADIUS_M, BREAKER_HEIGHT_M, BREAKER_SIZE_M, draw_breaker
from stereo.simulation.scene import Defect

DEFECT_LABELS = ("crack", "fouling", "condensation", "dent", "loose_part", "missing_part")
UNTRAINED_LABELS = ("burn", "hole", "rag")
"""Drawn only when asked for by name, so no model trained on simulated cabinets has seen them."""

Size = tuple[float, float]


def _radius(canvas: Canvas, size_m: Size) -> np.ndarray:
    """0 at the centre, and 1 on the ellipse that fills the size."""
    x, y = canvas.grid()
    return np.hypot(2 * x / size_m[0], 2 * y / size_m[1])


def _blotch(canvas: Canvas, size_m: Size, random: np.random.Generator) -> np.ndarray:
    ragged = _radius(canvas, size_m) * (1.06 + 0.13 * np.abs(canvas.noise(random, min(size_m) / 4)))
    return np.clip((1.12 - ragged) / 0.16, 0, 1)


def draw_crack(canvas: Canvas, size_m: Size, random: np.random.Generator, glass_m: float | None) -> Defect:
    """A jagged, branching line. `glass_m` is the height of the glass that it runs through, if any."""

    def jagged(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return np.linspace(start, stop, 8) + random.normal(0, 0.045 * np.linalg.norm(stop - start), (8, 2))

    corner = np.array([1.0, random.choice([-1, 1])])
    trunk = jagged(-corner, corner)
    paths = [trunk, *(jagged(trunk[random.integers(2, 6)], random.uniform(-1, 1, 2)) for _ in range(3))]
    low, span = np.vstack(paths).min(axis=0), np.ptp(np.vstack(paths), axis=0)
    paths = [((path - low) / span - 0.5) * size_m for path in paths]
    line = canvas.lines(paths, random.uniform(0.0006, 0.0014))
    canvas.paint(0.8 * canvas.lines([path + 0.0008 for path in paths], 0.0006), 0.95 if glass_m else 0.8)
    canvas.paint(line * random.uniform(0.7, 0.95), random.uniform(0.05, 0.2))
    return Defect(label="crack", points_in_scene=canvas.points(line, glass_m or 0), on_glass=bool(glass_m))


def draw_fouling(canvas: Canvas, size_m: Size, random: np.random.Generator, glass_m: float | None) -> Defect:
    """A mottled patch of dirt or rust."""
    shape = _blotch(canvas, size_m, random)
    thickness = np.clip(random.uniform(0.6, 0.85) + 0.14 * canvas.noise(random, 0.002), 0.3, 0.97)
    colour = random.uniform(0.15, 0.42) * np.array([1, random.uniform(0.55, 0.85), random.uniform(0.25, 0.5)])
    canvas.paint(shape * thickness, colour)
    return Defect(label="fouling", points_in_scene=canvas.points(shape, glass_m or 0), on_glass=bool(glass_m))


def draw_condensation(canvas: Canvas, size_m: Size, random: np.random.Generator, glass_m: float | None) -> Defect:
    """Mist with droplets in it."""
    shape = _blotch(canvas, size_m, random)
    canvas.paint(shape * random.uniform(0.5, 0.75), random.uniform(0.8, 0.95) * np.array([0.88, 0.95, 1.0]))
    drops = canvas.noise(random, random.uniform(0.0013, 0.0022))
    canvas.paint(shape * np.clip(drops - 0.4, 0, 0.7), (0.35, 0.42, 0.5))
    canvas.paint(shape * np.clip(-drops - 0.6, 0, 0.8), 1.0)
    return Defect(label="condensation", points_in_scene=canvas.points(shape, glass_m or 0), on_glass=bool(glass_m))


def draw_dent(canvas: Canvas, size_m: Size, random: np.random.Generator, glass_m: float | None) -> Defect:
    """A hollow 2 to 8 mm deep in sound paint: only its shading shows it."""
    depth_m = float(np.clip(max(size_m) * random.uniform(0.09, 0.2), 0.002, 0.008))
    radius = _radius(canvas, size_m)
    hollow = np.maximum(1 - radius**2, 0) ** 1.25
    canvas.height_m[:] -= depth_m * hollow
    return Defect(label="dent", points_in_scene=canvas.points(radius < 1), relief_m=-depth_m)


def draw_burn(canvas: Canvas, size_m: Size, random: np.random.Generator, glass_m: float | None) -> Defect:
    """Soot, in a rim of scorched paint."""
    shape = _blotch(canvas, size_m, random)
    canvas.paint(0.7 * shape, (0.35, 0.22, 0.1), gloss=0)
    soot = np.clip(2.2 * (1 - _radius(canvas, size_m)) + 0.15 * canvas.noise(random, 0.003), 0, 0.95)
    canvas.paint(shape * soot, 0.04)
    return Defect(label="burn", points_in_scene=canvas.points(shape))


def draw_hole(canvas: Canvas, size_m: Size, random: np.random.Generator, glass_m: float | None) -> Defect:
    """A hole through the panel, with the dark inside of the cabinet behind it."""
    shape, depth_m = _blotch(canvas, size_m, random), 0.015
    points = canvas.points(shape)
    canvas.paint(shape, random.uniform(0.03, 0.1), -depth_m, 0)
    return Defect(label="hole", points_in_scene=points, relief_m=-depth_m)


def draw_rag(canvas: Canvas, size_m: Size, random: np.random.Generator, glass_m: float | None) -> Defect:
    """A crumpled cloth of any colour, left on the panel."""
    shape, thickness_m = _blotch(canvas, size_m, random), 0.008
    folds_m = thickness_m + 0.0015 * canvas.noise(random, min(size_m) / 4)
    canvas.paint(shape, random.uniform(0.1, 0.8, 3), folds_m, 0)
    canvas.shade(1 + 0.08 * shape * canvas.noise(random, 0.0015))
    return Defect(label="rag", points_in_scene=canvas.points(shape), relief_m=thickness_m)


def draw_loose_breaker(
    panel: Canvas, body: float, lever: tuple[float, ...], random: np.random.Generator, *, askew: bool
) -> Defect:
    """A breaker that stands proud of its row."""
    pulled_m, turn_rad = random.uniform(0.005, 0.014), askew * random.choice([-1, 1]) * random.uniform(0.12, 0.3)
    draw_breaker(panel, body, lever, pulled_m=pulled_m, turn_rad=turn_rad)
    face = panel.rectangle(*BREAKER_SIZE_M, turn_rad=turn_rad) > 0.99
    return Defect(label="loose_part", points_in_scene=panel.points(face), relief_m=pulled_m)


def missing_breaker(panel: Canvas) -> Defect:
    """The bare socket where a breaker should be."""
    points = panel.points(panel.rectangle(*BREAKER_SIZE_M))
    floor_m = float(np.median(points[:, 2]))
    points[:, 2] = floor_m
    return Defect(label="missing_part", points_in_scene=points, relief_m=-floor_m - BREAKER_HEIGHT_M)


def draw_missing_bolt(panel: Canvas) -> Defect:
    """An empty hole, in the ring that its washer left."""
    ring = panel.disc(BOLT_RADIUS_M)
    panel.paint(0.45 * ring, 0.3)
    panel.paint(panel.disc(0.6 * BOLT_RADIUS_M), 0.03, -0.003, 0)
    return Defect(label="missing_part", points_in_scene=panel.points(ring), relief_m=-0.003)
