"""Numbers, times and an asset's scope as the page prints them."""

from datetime import datetime

from detection.findings import Asset, Finding, with_interval

NO_BREAK, MINUS = "\N{NO-BREAK SPACE}", "\N{MINUS SIGN}"

_UNITS = {
    "length": [("mm", 1e-3)],
    "area": [("mm²", 1e-6), ("cm²", 1e-4), ("m²", 1.0)],
    "volume": [("mm³", 1e-9), ("cm³", 1e-6), ("m³", 1.0)],
}
MOST_OF_A_UNIT = 10_000


def quantity(value: float, interval: float | None, kind: str = "length", *, signed: bool = False) -> str:
    """A value in SI units, with its interval, in the smallest unit that keeps it short."""
    units = _UNITS[kind]
    unit, size = next((one for one in units if abs(value) < MOST_OF_A_UNIT * one[1]), units[-1])
    amount = with_interval(abs(value) / size, interval and interval / size)
    sign = "" if float(amount.split()[0]) == 0 else MINUS if value < 0 else "+" if signed else ""
    return f"{sign}{amount} {unit}".replace(" ", NO_BREAK)


def metres(value: float) -> str:
    return f"{value:z.3f}".replace("-", MINUS)


def millimetres(value_m: float) -> str:
    return f"{float(f'{1000 * value_m:.2g}'):g}{NO_BREAK}mm"


def words(label: str) -> str:
    return label.replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(time: datetime) -> str:
    return time.strftime("%d %B %Y").lstrip("0")


def moment(time: datetime) -> str:
    return time.strftime(f"%Y-%m-%d %H:%M:%S{NO_BREAK}UTC%z").removesuffix("+0000")


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "under 1%"


def news(finding: Finding) -> str:
    """What a site's history says of a defect."""
    if finding.growth:
        return f"{str(finding.growth).capitalize()}, since {day(finding.growth.since)}."
    if not finding.history:
        return "It has no history."
    first, last = day(finding.history[0].visited), day(finding.history[-1].visited)
    return {
        "new": "Not found before." if len(finding.history) == 1 else f"First seen on {first}, and new again.",
        "gone": f"Its spot no longer shows it. Last seen on {last}.",
        "not seen": f"This visit could not tell. Last seen on {last}.",
    }.get(finding.change or "", f"Known since {first}.")


def scope(asset: Asset) -> str:
    """What was looked for on an asset, and what was not."""
    classes = ", ".join(map(words, asset.looked_for or ()))
    if asset.other_defects_looked_for:
        return f"Looked for {classes}{', and for ' if classes else ''}defects of any {'other ' if classes else ''}kind."
    named = classes or "the classes that the detector knows"
    return f"Looked only for {named}. Other defects were not looked for."
