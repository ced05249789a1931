"""A defect's length over time, as a small picture."""

from detection.findings import Finding

WIDTH, HEIGHT = 240, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 206, 24, 124
_MOST_POINTS = 60
_INK, _LINE = "#5b6878", "#c2570c"


def size_chart(finding: Finding) -> str:
    """Give SVG made of numbers alone, from zero up, with each visit's interval. Empty below two measured visits."""
    points = [
        (one.visited, 1000 * one.length_m, 1000 * (one.length_interval_m or 0))
        for one in finding.history
        if one.length_m is not None
    ]
    if len(points) < 2:
        return ""
    points = [*points[: -1 : -(-len(points) // _MOST_POINTS)], points[-1]]
    first, last = points[0][0], points[-1][0]
    span_s, most_mm = (last - first).total_seconds(), max(length + doubt for _, length, doubt in points) or 1

    def y(length_mm: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * max(length_mm, 0) / most_mm, 1)

    shares = [(time - first).total_seconds() / span_s if span_s else 0.5 for time, _, _ in points]
    placed = [(round(_LEFT + (_RIGHT - _LEFT) * share, 1), *one[1:]) for share, one in zip(shares, points, strict=True)]
    bars = "".join(f"M{x},{y(length - doubt)}V{y(length + doubt)}" for x, length, doubt in placed)
    line = " ".join(f"{x},{y(length)}" for x, length, _ in placed)
    dots = "".join(f'<circle cx="{x}" cy="{y(length)}" r="3"/>' for x, length, _ in placed)
    ends = "".join(
        f'<text x="{x}" y="{y(length + doubt) - 6:.1f}">{length:.0f} mm</text>'
        for x, length, doubt in (placed[0], placed[-1])
    )
    form = "%H:%M" if first.date() == last.date() else "%Y-%m-%d"
    return (
        f'<svg class="chart" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" font-size="12" fill="{_INK}" '
        f'aria-label="Length over time: from {points[0][1]:.0f} to {points[-1][1]:.0f} mm">'
        f'<path d="M8,{_BOTTOM}H{WIDTH - 8}" stroke="#c5cdd6"/>'
        f'<path d="{bars}" stroke="{_LINE}" stroke-width="6" opacity="0.25"/>'
        f'<polyline points="{line}" fill="none" stroke="{_LINE}" stroke-width="2"/><g fill="{_LINE}">{dots}</g>'
        f'<g text-anchor="middle" font-weight="600">{ends}</g>'
        f'<text x="8" y="{HEIGHT - 9}">{first:{form}}</text>'
        f'<text x="{WIDTH - 8}" y="{HEIGHT - 9}" text-anchor="end">{last:{form}}</text></svg>'
    )
