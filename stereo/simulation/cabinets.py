"""Simulated electrical cabinets, with defects whose place and size are known exactly."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from stereo.simulation import defects as faults
from stereo.simulation import equipment
from stereo.simulation.canvas import Canvas
from stereo.simulation.defects import DEFECT_LABELS
from stereo.simulation.revisits import Revisit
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
    "burn": ("plain",),
    "hole": ("plain",),
    "rag": ("plain",),
}
_MARKS: dict[str, Callable[..., Defect]] = {
    "crack": faults.draw_crack,
    "fouling": faults.draw_fouling,
    "condensation": faults.draw_condensation,
    "dent": faults.draw_dent,
    "burn": faults.draw_burn,
    "hole": faults.draw_hole,
    "rag": faults.draw_rag,
}
_FIRST_VISIT = Revisit(move_m=0, turn_rad=0, new_lamp=False)

_Spoil = Callable[[str, np.random.Generator, float], Defect]
"""Draws a defect in one bay, given its label, what to draw it from, and its growth."""


def cabinet_scene(
    seed: int,
    *,
    distance_m: float | None = None,
    tilt_rad: float | None = None,
    defects: int | Sequence[str] = 3,
    cables: int | None = None,
    tag: int | None = None,
    subtle: bool = False,
    revisit: Revisit | None = None,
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
        revisit: What differs from the first visit, which the other arguments describe.
    """
    random = np.random.default_rng([seed, 1])
    distance_m = random.uniform(0.6, 1.0) if distance_m is None else distance_m
    tilt_rad = random.uniform(0, np.radians(20)) if tilt_rad is None else tilt_rad
    labels = list(random.choice(DEFECT_LABELS, defects)) if isinstance(defects, int) else list(defects)
    visit = revisit or _FIRST_VISIT
    _check_defects(labels, visit)
    viewpoint, lamp, readings = np.random.default_rng([seed, 2, visit.seed]).spawn(3)

    columns, rows = (2 * int(np.clip(share * distance_m / _BAY_M, 1, 5)) + 1 for share in (0.56, 0.42))
    bays = [((x - columns // 2) * _BAY_M, (y - rows // 2) * _BAY_M) for x in range(columns) for y in range(rows)]
    bays.sort(key=lambda bay: np.hypot(bay[0], 1.2 * bay[1]) + random.uniform(0, 0.3 * distance_m))
    size_m = (columns * _BAY_M + 0.06, rows * _BAY_M + 0.06)
    panel, glass, wiring = (Canvas.clear(size_m, distance_m / 1200) for _ in range(3))
    cabinet = _Cabinet(panel, glass, wiring, random, subtle, visit, readings if visit.new_readings else None)
    cabinet.paint_panel()
    if tag is not None:
        bays.remove(TAG_CENTRE_M)
        cabinet.print_tag(tag)
    if len(labels) > len(bays):
        raise InputError(f"A cabinet at {distance_m:.2f} m has room for {len(bays)} defects. Ask for fewer.")
    for index, bay in enumerate(bays):
        cabinet.fill_bay(bay, str(labels[index]) if index < len(labels) else None)
    cabinet.change(seed)
    cabinet.hang_cables(int(random.integers(0, 4)) if cables is None else cables, clear_m=0.13 * (tag is not None))

    lighting = _even_light if subtle else _lamp
    light = lighting(distance_m, random)
    if visit.new_lamp:
        light = lighting(distance_m, lamp)
    cabinet.cast_shadows(light)
    surfaces = (
        cabinet.cables.surface(_CABLE_HEIGHT_M, flat=True),
        cabinet.glass.surface(equipment.GLASS_HEIGHT_M, flat=True, shininess=random.uniform(150, 600)),
        cabinet.panel.surface(),
        wall(0.3, 8 * distance_m, random),
    )
    rig_from_scene = facing_pose((0.04, 0, distance_m), tilt_rad, random.uniform(0, 2 * np.pi), random.normal(0, 0.015))
    scene = Scene(surfaces=surfaces, rig_from_scene=rig_from_scene, light=light, defects=tuple(cabinet.defects))
    return scene.moved(revisit.new_rig_from_rig(viewpoint)) if revisit else scene


def _check_defects(labels: list[str], revisit: Revisit) -> None:
    every = [*labels, *revisit.add]
    if unknown := set(every) - set(_HOMES):
        raise InputError(f"Can't simulate {', '.join(sorted(unknown))}. Choose from {', '.join(_HOMES)}.")
    if absent := set(revisit.remove) - set(range(len(labels))):
        raise InputError(f"There is no defect {min(absent)} to remove: the first visit has {len(labels)}.")
    for index in revisit.grow:
        if not 0 <= index < len(every) or every[index] not in _MARKS:
            raise InputError(f"Defect {index} of {list(map(str, every))} can't grow. These can: {', '.join(_MARKS)}.")


def _mark(
    canvas: Canvas,
    centre_m: tuple[float, ...],
    room_m: float,
    glass_m: float | None,
    label: str,
    random: np.random.Generator,
    growth: float,
) -> Defect:
    longer_m = random.uniform(0.012, 0.059)
    size_m = random.permutation([longer_m, max(longer_m * random.uniform(0.55, 1), 0.012)])
    at_m = centre_m + random.uniform(-0.5, 0.5, 2) * (room_m - size_m)
    window = canvas.window(tuple(at_m), tuple(1.15 * growth * size_m))
    return _MARKS[label](window, tuple(growth * size_m), random, glass_m)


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
    revisit: Revisit
    readings: np.random.Generator | None
    defects: list[Defect] = field(default_factory=list)
    sound_bays: list[tuple[str, _Spoil]] = field(default_factory=list)
    grown: dict[int, Callable[[], Defect]] = field(default_factory=dict)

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
            equipment.draw_meter(panel, self.glass.window(centre_m, (_BAY_M, _BAY_M)), side_m, random, self.readings)
            spoil = partial(_mark, self.glass, centre_m, side_m - 0.006, equipment.GLASS_HEIGHT_M)
        elif kind == "plain":
            spoil = partial(_mark, self.panel, centre_m, 0.11, None)
        elif kind == "breakers":
            self._fit_breakers(panel, label)
            return
        elif kind == "bolts":
            self._fit_cover(panel, label)
            return
        else:
            lamps = partial(equipment.draw_lamps, readings=self.readings)
            parts = (equipment.draw_switch, lamps, equipment.draw_terminals, equipment.draw_vents)
            parts[random.integers(len(parts))](panel, random)
            return
        if label:
            self._draw_defect(spoil, label, self.glass.window(centre_m, (_BAY_M, _BAY_M)) if kind == "meter" else panel)
        else:
            self.sound_bays.append((kind, spoil))

    def _draw_defect(self, spoil: _Spoil, label: str, bay: Canvas, repair: Callable[[], None] = lambda: None) -> None:
        """Draw a defect of the first visit, then undo it if it has changed: the draws that follow stay the same."""
        index, sound, replay = len(self.defects), bay.copy(), copy.deepcopy(self.random)
        self.defects.append(spoil(label, self.random, 1.0))
        if index in self.revisit.remove or index in self.revisit.grow:
            bay.restore(sound)
            repair()
        if index in self.revisit.grow and index not in self.revisit.remove:
            self.grown[index] = partial(spoil, label, replay, self.revisit.grow[index])

    def change(self, seed: int) -> None:
        """Grow, add and remove defects as the revisit asks."""
        for index, draw in self.grown.items():
            self.defects[index] = draw()
        for label in self.revisit.add:
            bay = next((bay for bay in self.sound_bays if bay[0] in _HOMES[label]), None)
            if bay is None:
                raise InputError(f"Cabinet {seed} has no sound bay left for a {label}. Choose another seed or label.")
            self.sound_bays.remove(bay)
            index = len(self.defects)
            self.defects.append(bay[1](label, np.random.default_rng([seed, 3, index]), self.revisit.grow.get(index, 1)))
        self.defects = [defect for index, defect in enumerate(self.defects) if index not in self.revisit.remove]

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
        slot = slots[0]
        for seated in slots[bool(label) :]:
            equipment.draw_breaker(seated, body, lever)

        def spoil(label: str, random: np.random.Generator, growth: float) -> Defect:
            if label == "loose_part":
                return faults.draw_loose_breaker(slot, body, lever, random, askew=not self.subtle)
            return faults.missing_breaker(slot)

        def unseat(label: str, random: np.random.Generator, growth: float) -> Defect:
            equipment.draw_socket(slot)
            return spoil(label, random, growth)

        if label:
            self._draw_defect(spoil, label, slot, partial(equipment.draw_breaker, slot, body, lever))
        else:
            self.sound_bays.append(("breakers", unseat))

    def _fit_cover(self, panel: Canvas, label: str | None) -> None:
        """A blank cover, bolted at its corners."""
        half_m = self.random.uniform(0.038, 0.058, 2)
        seam = panel.rectangle(*(2 * half_m + 0.002)) - panel.rectangle(*(2 * half_m))
        panel.paint(0.6 * seam, 0.1)
        corners = self.random.permutation([(-1, -1), (-1, 1), (1, -1), (1, 1)])
        seat, *others = (panel.window(tuple(panel.centre_m + at * (half_m - 0.012)), (0.016, 0.016)) for at in corners)
        bare = seat.copy()

        def spoil(label: str, random: np.random.Generator, growth: float) -> Defect:
            seat.restore(bare)
            return faults.draw_missing_bolt(seat)

        if label:
            self._draw_defect(spoil, label, seat, partial(equipment.draw_bolt, seat, np.random.default_rng(0)))
        else:
            equipment.draw_bolt(seat, self.random)
            self.sound_bays.append(("bolts", spoil))
        for other in others:
            equipment.draw_bolt(other, self.random)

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
