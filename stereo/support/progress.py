"""Progress bars on stderr, shown only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Pass `items` through, drawing a bar that disappears at the end."""
    if not stderr.is_terminal:
        return items
    return track(items, description, total=total, console=stderr, transient=True)
