"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from stereo.support.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str, also: str = "") -> Iterator[None]:
    """Turn a failed import in the block into one line that names the install command, followed by `also`."""
    try:
        yield
    except MissingExtraError:
        raise
    except ImportError as error:
        remedy = f'In the Rigsight folder, run: pip install ".[{extra}]"'
        raise MissingExtraError(f"This needs the '{extra}' extra ({error}). {remedy} {also}".strip()) from error
