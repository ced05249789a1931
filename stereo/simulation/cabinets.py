"""Simulated electrical cabinets, with defects whose place and size are known exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from stereo.simulation import defects as faults
from stereo.simulation import equipment
from stereo.simulation.canvas import Canvas
from stereo.simulation.defects import DEFECT_LABELS
from stereo.simulation.scene import GLOSS, OPACITY, Defect, Light, Scene
from stereo.simulation.targets import facing_pose, wall
from stereo.support.errors import InputError

TAG_SIDE_M = 0.08
TAG_DICTIONARY = cv2.aruco.DICT_4X4_50
TAG_CENTRE_M = (0.0, 0.0)

_BAY_M = 0.14
_CABLE_HEIGHT_M = 0.042
_PAINTS = ((0.62, 0.63, 0.61), (0.7, 0.68, 0.6), (0.47, 0.53, 0.58), (0.46, 0.55, 0.48), (0.72, 0.73, 0.74))
_SOUND_BAYS = {"meter": 0.22, "breakers": 0.14, "bolts": 0.08, "plain": 0.2, "other": 0.36}
_HOMES = {
    "crack": ("meter", "plain"),
    "fouling": ("meter", "plain"),
    "condensation": ("meter",),
    "dent": ("plain",),
    "loose_part": ("breakers",),
    "missing_part": ("breakers", "bolts"),
}
_MARKS: dict[str, Callable[..., Defect]] = {
    "crack": faults.draw_crack,
    "fouling": faults.draw_fouling,
    "condensation": faults.draw_condensation,
    "dent": faults.draw_dent,
}


def cabinet_scene(
    seed: int,
    *,
    distance_m: float | None = None,
    tilt_rad: float | None = None,
    defects: int | Sequence[str] = 3,
    cables: int | None = None,
    tag: int | None = None,
    subtle: bool = False,
) -> Scene:
    """Build a cabinet's front: meters behind glass, switches, breakers, terminals, plain paint and cables.

    The scene's origin is the middle of the panel. What isn't given is drawn from the seed.

    Args:
        distance_m: From the rig to the middle of the panel; 0.6 to 1 by default.
        tilt_rad: Between the panel's normal and the rig's axis; up to 20 degrees by default.
        defects: How many, or their labels. They measure 10 to 60 mm, and fill the bays nearest the middle first.
        cables: How many hang in front.
        tag: The id of an 80 mm ArUco tag (4x4_50) to print at the origin.
        subtle: Even light, mottled paint, and loose breakers that stay straight: relief then hardly shows in a photo.
    """
    random = np.random.default_rng([seed, 1])
    distance_m = random.uniform(0.6, 1.0) if distance_m is None else distance_m
    tilt_rad = random.uniform(0, np.radians(20)) if tilt_rad is None else tilt_rad
    labels = list(random.choice(DEFECT_LABELS, defects)) if isinstance(defects, int) else list(defects)
    if unknown := set(labels) - set(DEFECT_LABELS):
        raise InputError(f"Can't simulate {', '.join(sorted(unknown))}. Choose from {', '.join(DEFECT_LABELS)}.")

    columns, rows = (2 * int(np.clip(share * distance_m / _BAY_M, 1, 5)) + 1 for share in (0.56, 0.42))
    bays = [((x - columns // 2) * _BAY_M, (y - rows // 2) * _BAY_M) for x in range(columns) for y in range(rows)]
    bays.sort(key=lambda bay: np.hypot(bay[0], 1.2 * bay[1]) + random.uniform(0, 0.3 * distance_m))
    size_m = (columns * _BAY_M + 0.06, rows * _BAY_M + 0.06)
    panel, glass, wiring = (Canvas.clear(size_m, distance_m / 1200) for _ in range(3))
    cabinet = _Cabinet(panel, glass, wiring, random, subtle)
    cabinet.paint_panel()
    if tag is not None:
        bays.remove(TAG_CENTRE_M)
        cabinet.print_tag(tag)
    if len(labels) > len(bays):
        raise InputError(f"A cabinet at {distance_m:.2f} m has room for {len(bays)} defects. Ask for fewer.")
    for index, bay in enumerate(bays):
        cabinet.fill_bay(bay, str(labels[index]) if index < len(labels) else None)
    cabinet.hang_cables(int(random.integers(0, 4)) if cables is None else cables, clear_m=0.13 * (tag is not None))

    light = _even_light(distance_m, random) if subtle else _lamp(distance_m, random)
    cabinet.cast_shadows(light)
    surfaces = (
        cabinet.cables.surface(_CABLE_HEIGHT_M, flat=True),
        cabinet.glass.surface(equipment.GLASS_HEIGHT_M, flat=True, shininess=random.uniform(150, 600)),
        cabinet.panel.surface(),
        wall(0.3, 8 * distance_m, random),
    )
    rig_from_scene = facing_pose((0.04, 0, distance_m), tilt_rad, random.uniform(0, 2 * np.pi), random.normal(0, 0.015))
    return Scene(surfaces=surfaces, rig_from_scene=rig_from_scene, light=light, defects=tuple(cabinet.defects))


def _lamp(distance_m: float, random: np.random.Generator) -> Light:
    """A lamp above and to one side, as in a room: some meters glare, and hollows are shaded."""
    bearing_rad, offset = random.uniform(-1.4, 1.4), random.uniform(0.3, 1.2)
    x, y, z = 1.5 * distance_m * np.array([offset * np.sin(bearing_rad), -offset * np.cos(bearing_rad), -1])
    level, ambient_share, warmth = random.uniform(0.75, 1.2), random.uniform(0.25, 0.5), random.uniform(-0.07, 0.07)
    return Light(
        position_m=(x, y, z),
        ambient=level * ambient_share,
        direct=level * (1 - ambient_share) * 1.15,
        tint=(1 + warmth, 1, 1 - warmth),
    )


def _even_light(distance_m: float, random: np.random.Generator) -> Light:
    """A diffuser around the cameras, as is used against glare."""
    level = random.uniform(0.75, 1.2)
    return Light(position_m=(0.0, 0.0, -distance_m), ambient=0.8 * level, direct=0.2 * level)


@dataclass
class _Cabinet:
    panel: Canvas
    glass: Canvas
    cables: Canvas
    random: np.random.Generator
    subtle: bool
    defects: list[Defect] = field(default_factory=list)

    def paint_panel(self) -> None:
        colour = np.multiply(_PAINTS[self.random.integers(len(_PAINTS))], self.random.uniform(0.85, 1.1))
        self.panel.texture[..., :OPACITY] = colour
        self.panel.texture[..., OPACITY] = 1
        self.panel.texture[..., GLOSS] = self.random.uniform(0.03, 0.2)
        self.panel.shade(1 + 0.008 * self.panel.noise(self.random, 0.12))
        if self.subtle:
            self.panel.shade(1 + 0.06 * self.panel.noise(self.random, 0.002))

    def print_tag(self, tag: int) -> None:
        sticker = self.panel.window(TAG_CENTRE_M, (_BAY_M, _BAY_M))
        sticker.paint(sticker.rectangle(1.35 * TAG_SIDE_M, 1.35 * TAG_SIDE_M), 0.85, gloss=0)
        cells = cv2.aruco.getPredefinedDictionary(TAG_DICTIONARY).generateImageMarker(tag, 6)
        cell_m = TAG_SIDE_M / 6
        ink = sum(sticker.rectangle(cell_m, cell_m, tuple((at - 2.5) * cell_m)) for at in np.argwhere(cells.T == 0))
        sticker.paint(np.minimum(ink, 1), 0.05)

    def fill_bay(self, bay_m: tuple[float, float], label: str | None) -> None:
        random = self.random
        kind = random.choice(_HOMES[label]) if label else random.choice(list(_SOUND_BAYS), p=list(_SOUND_BAYS.values()))
        centre_m = tuple(bay_m + random.uniform(-0.005, 0.005, 2))
        panel = self.panel.window(centre_m, (_BAY_M, _BAY_M))
        if kind == "meter":
            side_m = random.uniform(0.07, 0.105)
            equipment.draw_meter(panel, self.glass.window(centre_m, (_BAY_M, _BAY_M)), side_m, random)
            self._mark(self.glass, centre_m, side_m - 0.006, label, equipment.GLASS_HEIGHT_M)
        elif kind == "plain":
            self._mark(self.panel, centre_m, 0.11, label, None)
        elif kind == "breakers":
            self._fit_breakers(panel, label)
        elif kind == "bolts":
            self._fit_cover(panel, label)
        else:
            parts = (equipment.draw_switch, equipment.draw_lamps, equipment.draw_terminals, equipment.draw_vents)
            parts[random.integers(len(parts))](panel, random)

    def _mark(
        self, canvas: Canvas, centre_m: tuple[float, ...], room_m: float, label: str | None, glass_m: float | None
    ) -> None:
        if label is None:
            return
        longer_m = self.random.uniform(0.012, 0.059)
        size_m = self.random.permutation([longer_m, max(longer_m * self.random.uniform(0.55, 1), 0.012)])
        at_m = centre_m + self.random.uniform(-0.5, 0.5, 2) * (room_m - size_m)
        window = canvas.window(tuple(at_m), tuple(1.15 * size_m))
        self.defects.append(_MARKS[label](window, tuple(size_m), self.random, glass_m))

    def _fit_breakers(self, panel: Canvas, label: str | None) -> None:
        count = int(self.random.integers(3, 7))
        body = self.random.uniform(0.68, 0.88)
        lever = ((0.08, 0.08, 0.08), (0.1, 0.25, 0.6), (0.8, 0.3, 0.08))[self.random.integers(3)]
        pitch_m, height_m = equipment.BREAKER_SIZE_M
        panel.paint(panel.rectangle(count * pitch_m + 0.016, 0.03), (0.6, 0.61, 0.63), 0.003, 0.4)
        offsets_m = self.random.permutation((np.arange(count) - (count - 1) / 2) * pitch_m)
        slots = [panel.window((panel.centre_m[0] + x, panel.centre_m[1]), (0.036, height_m + 0.008)) for x in offsets_m]
        for slot in slots:
            equipment.draw_socket(slot)
        for slot in slots[bool(label) :]:
            equipment.draw_breaker(slot, body, lever)
        if label == "loose_part":
            self.defects.append(faults.draw_loose_breaker(slots[0], body, lever, self.random, askew=not self.subtle))
        elif label:
            self.defects.append(faults.missing_breaker(slots[0]))

    def _fit_cover(self, panel: Canvas, label: str | None) -> None:
        """A blank cover, bolted at its corners."""
        half_m = self.random.uniform(0.038, 0.058, 2)
        seam = panel.rectangle(*(2 * half_m + 0.002)) - panel.rectangle(*(2 * half_m))
        panel.paint(0.6 * seam, 0.1)
        for index, signs in enumerate(self.random.permutation([(-1, -1), (-1, 1), (1, -1), (1, 1)])):
            seat = panel.window(tuple(panel.centre_m + signs * (half_m - 0.012)), (0.016, 0.016))
            if label and index == 0:
                self.defects.append(faults.draw_missing_bolt(seat))
            else:
                equipment.draw_bolt(seat, self.random)

    def hang_cables(self, count: int, clear_m: float) -> None:
        """Hang cables across the panel, none nearer to its middle than `clear_m`."""
        half_m = -np.array(self.cables.corner_m)
        along = np.linspace(0, 1, 65)[:, None]
        weights = np.hstack([(1 - along) ** 3, 3 * along * (1 - along) ** 2, 3 * along**2 * (1 - along), along**3])
        while count > 0:
            across = self.random.uniform(-0.9, 0.9, 4)
            knots = np.column_stack([across, np.linspace(-1, 1, 4)])[:, :: self.random.choice([-1, 1])] * half_m
            path_m = weights @ knots
            if np.linalg.norm(path_m, axis=1).min() >= clear_m:
                equipment.draw_cable(self.cables, path_m, self.random)
                count -= 1

    def cast_shadows(self, light: Light) -> None:
        """Darken what lies lower than its surroundings on the lamp's side, and what lies under a cable."""
        texel_m, height_m = self.panel.texel_m, self.panel.height_m
        towards_lamp = np.array(light.position_m[:2]) / -light.position_m[2]

        def seen_towards_lamp(values: np.ndarray, lift_m: float, softness_m: float) -> np.ndarray:
            shift = np.column_stack([np.eye(2), -towards_lamp * lift_m / texel_m])
            width = 2 * round(softness_m / texel_m) + 1
            return cv2.blur(cv2.warpAffine(values, shift, values.shape[::-1]), (width, width))

        overhang_m = seen_towards_lamp(height_m, 0.006, 0.005) - height_m
        under_cable = seen_towards_lamp(np.ascontiguousarray(self.cables.texture[..., OPACITY]), 0.03, 0.007)
        self.panel.shade((1 - np.clip(overhang_m * 35, 0, 0.42)) * (1 - 0.25 * under_cable))
