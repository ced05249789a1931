"""An alert as it is stored and sent."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter

from detection.findings import Alert

VERSION = 2
SHORT_CHARACTERS = 200
"""A shortened alert keeps fields up to this long: measures and names, but no outline or list of problems."""
SHORTENED_WARNING = "Alert %s is too large for %s, and goes in a shortened form. findings.json has it whole."

_ALERT = TypeAdapter(Alert)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def percent_encoded(name: str) -> str:
    """A name as one topic level or header value: it can hold no separator, wildcard or line break."""
    return quote(name, safe="", errors="replace") or "%00"


def encode(alert: Alert, station: str) -> bytes:
    return _json({"version": VERSION, "station": station, "time": now()} | _ALERT.dump_python(alert, mode="json"))


def _json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


@dataclass(frozen=True)
class Message:
    """An alert that waits in a spool."""

    number: int
    """Its place in the queue."""
    id: str
    payload: bytes
    """JSON in UTF-8."""
    topic: str | None = None
    """Where it was addressed to, if it comes from a version 1 spool."""

    def shortened(self) -> list[bytes]:
        """Ever smaller payloads, for a receiver that can't take the whole one."""
        whole = json.loads(self.payload)
        brief = whole | {"text": whole["text"][:SHORT_CHARACTERS], "shortened": True}
        short_fields = {
            name: value
            for name, value in whole["detail"].items()
            if value is not None and len(_json(value)) <= SHORT_CHARACTERS
        }
        return [_json(brief | {"detail": detail}) for detail in (short_fields, {})]
