"""The parts that a simulated cabinet holds. Each is drawn around the centre of the canvas it is given."""

import numpy as np

from stereo.simulation.canvas import Canvas
from stereo.simulation.scene import GLOSS

GLASS_HEIGHT_M = 0.022
BREAKER_SIZE_M = (0.018, 0.048)
BREAKER_HEIGHT_M = 0.022
BOLT_RADIUS_M = 0.007

_STEEL = (0.68, 0.69, 0.71)
_SIGNALS = ((0.75, 0.1, 0.08), (0.1, 0.55, 0.2), (0.9, 0.7, 0.1), (0.1, 0.25, 0.65), (0.1, 0.1, 0.1))
_WORDS = ("MAIN", "FEED 1", "FEED 2", "BUS A", "PUMP", "AUX", "400 V", "RESET", "FAN", "L1 L2 L3", "TRIP", "HEATER")


def _pick(random: np.random.Generator, choices: tuple) -> tuple:
    return choices[random.integers(len(choices))]


def draw_meter(
    panel: Canvas, glass: Canvas, side_m: float, random: np.random.Generator, readings: np.random.Generator | None
) -> None:
    """A dial or a digital display, sunk behind glass in a square bezel. `side_m` is the glass's."""

    def reading(low: float, high: float) -> float:
        first = random.uniform(low, high)  # Always drawn, so that all that follows stays the same.
        return readings.uniform(low, high) if readings else first

    window = panel.rectangle(side_m, side_m)
    panel.paint(panel.rectangle(side_m + 0.014, side_m + 0.014), random.uniform(0.06, 0.25), GLASS_HEIGHT_M, 0.15)
    face = random.uniform(0.55, 0.8) * np.array([1, random.uniform(0.96, 1), random.uniform(0.85, 1)])
    panel.paint(window, face, GLASS_HEIGHT_M - 0.005, 0)
    glass.texture[..., GLOSS] += window * random.uniform(0.3, 0.9)
    if random.random() < 0.3:
        panel.paint(panel.rectangle(0.84 * side_m, 0.34 * side_m, (0, -0.12 * side_m)), (0.36, 0.45, 0.36))
        panel.paint(panel.text(f"{reading(10, 999):.1f}", 0.17 * side_m, (0, -0.12 * side_m)), 0.05)
        panel.paint(panel.text("kWh", 0.1 * side_m, (0, 0.26 * side_m)), 0.1)
        return

    def spoke(angle: float, start: float, stop: float) -> list[tuple[float, float]]:
        return [(r * side_m * np.sin(angle), side_m * (0.2 - r * np.cos(angle))) for r in (start, stop)]

    ticks = [spoke(angle, 0.5, 0.41 if i % 4 == 0 else 0.45) for i, angle in enumerate(np.linspace(-1, 1, 17))]
    panel.paint(panel.lines(ticks, 0.0007), 0.08)
    panel.paint(panel.text(str(random.choice(["V", "A", "kW", "Hz"])), 0.11 * side_m, (0, 0.36 * side_m)), 0.08)
    panel.paint(panel.lines([spoke(reading(-1, 1), 0, 0.46)], 0.001), _pick(random, _SIGNALS[::4]))
    panel.paint(panel.disc(0.04 * side_m, (0, 0.2 * side_m)), 0.1)


def draw_switch(panel: Canvas, random: np.random.Generator) -> None:
    """A rotary switch on its plate, under a name plate."""
    side_m = random.uniform(0.045, 0.065)
    panel.paint(panel.rectangle(side_m, side_m), _pick(random, ((0.85, 0.7, 0.1), _STEEL, (0.2, 0.2, 0.22))), 0.005)
    colour = _pick(random, _SIGNALS[::4])
    panel.paint(panel.disc(0.3 * side_m), np.multiply(colour, 0.8), 0.012, 0.3)
    panel.paint(panel.rectangle(0.18 * side_m, 0.8 * side_m, turn_rad=random.integers(4) * np.pi / 4), colour, 0.022)
    draw_name_plate(panel, random, (0, -side_m / 2 - 0.014))


def draw_lamps(panel: Canvas, random: np.random.Generator, readings: np.random.Generator | None) -> None:
    """A row of domed pilot lamps, of which `readings` lights some."""
    for x in np.linspace(-0.036, 0.036, random.integers(2, 4)):
        panel.paint(panel.disc(0.014, (x, 0)), _STEEL, 0.005, 0.4)
        dome = 0.006 + np.sqrt(np.maximum(0.011**2 - np.hypot(*panel.grid((x, 0))) ** 2, 0)) * 0.6
        colour, lit = np.array(_pick(random, _SIGNALS[:4])), readings and readings.random() < 0.5
        panel.paint(panel.disc(0.011, (x, 0)), 0.25 + 1.3 * colour if lit else colour, dome, 0.6)
    draw_name_plate(panel, random, (0, 0.032))


def draw_name_plate(panel: Canvas, random: np.random.Generator, at: tuple[float, float]) -> None:
    ground, ink = (0.85, 0.08) if random.random() < 0.6 else (0.12, 0.85)
    panel.paint(panel.rectangle(0.062, 0.015, at), ground, 0.001)
    panel.paint(panel.text(str(random.choice(_WORDS)), 0.007, at), ink)


def draw_terminals(panel: Canvas, random: np.random.Generator) -> None:
    """A strip of screw terminals on a rail."""
    panel.paint(panel.rectangle(0.125, 0.03), _STEEL, 0.004, 0.4)
    count = int(random.integers(7, 12))
    for x in (np.arange(count) - (count - 1) / 2) * 0.01:
        block = panel.window((panel.centre_m[0] + x, panel.centre_m[1]), (0.01, 0.046))
        colour = _pick(random, ((0.5, 0.5, 0.48),) * 4 + ((0.15, 0.3, 0.65), (0.55, 0.65, 0.15)))
        block.paint(block.rectangle(0.01, 0.044), 0.12, 0.017)
        block.paint(block.rectangle(0.0085, 0.044), colour, 0.018, 0.1)
        block.paint(block.rectangle(0.007, 0.008), 0.88)
        for y in (-0.014, 0.014):
            _draw_screw(block, 0.003, (0, y), random.uniform(0, np.pi))


def _draw_screw(panel: Canvas, radius_m: float, at: tuple[float, float], turn_rad: float) -> None:
    panel.paint(panel.disc(radius_m * 1.2, at), 0.25)
    panel.paint(panel.disc(radius_m, at), _STEEL)
    panel.paint(panel.rectangle(2 * radius_m, 0.35 * radius_m, at, turn_rad), 0.15)


def draw_bolt(panel: Canvas, random: np.random.Generator) -> None:
    panel.paint(panel.disc(BOLT_RADIUS_M), np.multiply(_STEEL, 0.75), 0.001, 0.5)
    panel.paint(panel.disc(0.7 * BOLT_RADIUS_M), _STEEL, 0.003, 0.5)
    panel.paint(panel.rectangle(1.3 * BOLT_RADIUS_M, 0.0013, turn_rad=random.uniform(0, np.pi)), 0.2)


def draw_socket(panel: Canvas) -> None:
    """The contacts that a breaker plugs into."""
    panel.paint(panel.rectangle(*BREAKER_SIZE_M), 0.09, 0.004, 0)
    for y in (-0.013, 0.013):
        panel.paint(panel.rectangle(0.007, 0.008, (0, y)), (0.7, 0.42, 0.2), 0.006, 0.5)


def draw_breaker(
    panel: Canvas, body: float, lever: tuple[float, ...], *, pulled_m: float = 0.0, turn_rad: float = 0.0
) -> None:
    """A miniature circuit breaker, seated unless it is pulled out and turned."""
    width_m, height_m = BREAKER_SIZE_M
    top_m = BREAKER_HEIGHT_M + pulled_m

    def along(y: float) -> tuple[float, float]:
        return -y * np.sin(turn_rad), y * np.cos(turn_rad)

    panel.paint(panel.rectangle(width_m, height_m, turn_rad=turn_rad), body * 0.35, top_m - 0.001)
    panel.paint(panel.rectangle(width_m - 0.002, height_m - 0.001, turn_rad=turn_rad), body, top_m, 0.1)
    panel.paint(panel.rectangle(0.011, 0.009, along(0.003), turn_rad), lever, top_m + 0.004)
    panel.paint(panel.rectangle(0.012, 0.002, along(-0.008), turn_rad), 0.3)
    for y in (-0.018, 0.018):
        _draw_screw(panel, 0.003, along(y), turn_rad)


def draw_vents(panel: Canvas, random: np.random.Generator) -> None:
    width_m = random.uniform(0.06, 0.1)
    for y in np.arange(-2, 3) * random.uniform(0.01, 0.015):
        panel.paint(panel.rectangle(width_m, 0.004, (0, y)), 0.1, -0.002)


def draw_cable(cables: Canvas, path_m: np.ndarray, random: np.random.Generator) -> None:
    """A cable that hangs in front of the panel."""
    radius_m = random.uniform(0.002, 0.0045)
    colour = np.array(_pick(random, (*_SIGNALS, (0.35, 0.35, 0.36), (0.1, 0.1, 0.1))))
    # Short stretches keep the windows small.
    for start in range(0, len(path_m) - 1, 8):
        stretch = path_m[start : start + 9]
        centre_m, size_m = (stretch.max(axis=0) + stretch.min(axis=0)) / 2, np.ptp(stretch, axis=0) + 4 * radius_m
        cable = cables.window(tuple(centre_m), tuple(size_m))
        if cable.height_m.size:
            cable.paint(cable.lines([stretch - centre_m], 2 * radius_m), colour * 0.7)
            cable.paint(cable.lines([path_m - centre_m], 0.7 * radius_m), colour * 0.9 + 0.08)
