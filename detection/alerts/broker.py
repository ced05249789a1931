"""An MQTT broker as the place where alerts go."""

import os
import ssl
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib import import_module
from typing import ClassVar, Self
from urllib.parse import unquote, urlsplit

from detection.alerts.security import is_loopback, secret_lines, verifying_context
from detection.alerts.sink import Deliver, Station
from stereo.support.errors import InputError
from stereo.support.files import PathLike

USERNAME_VARIABLE = "RIGSIGHT_MQTT_USERNAME"
PASSWORD_VARIABLE = "RIGSIGHT_MQTT_PASSWORD"
DEFAULT_PORTS = {"mqtts": 8883, "mqtt": 1883}


@dataclass(frozen=True, kw_only=True)
class Broker:
    """An MQTT 5 broker. Build one with `from_url`."""

    kind: ClassVar[str] = "mqtt"
    batch_size: ClassVar[int] = 100

    host: str
    port: int
    prefix: str
    tls: ssl.SSLContext | None
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    def __post_init__(self) -> None:
        import_module("detection.alerts.mqtt")  # Names a missing extra now, and not on the thread that delivers.

    @classmethod
    def from_url(cls, url: str, *, ca_file: PathLike | None = None, credentials_file: PathLike | None = None) -> Self:
        """Read `mqtts://HOST[:PORT][/PREFIX]`, or `mqtt://...` for no encryption.

        Args:
            ca_file: The certificate authority to trust, in PEM form. By default, those of the system.
            credentials_file: A user name on the first line and a password on the second. By default, they come from
                the variables RIGSIGHT_MQTT_USERNAME and RIGSIGHT_MQTT_PASSWORD.
        """
        # No message repeats the URL, in case a password was typed into it.
        if "@" in url:
            raise InputError(
                "Keep credentials out of the broker's URL, where other users of this machine can read them. "
                f"Set {USERNAME_VARIABLE} and {PASSWORD_VARIABLE}, or give a credentials file."
            )
        try:
            parts = urlsplit(url.strip())
            port = parts.port or DEFAULT_PORTS[parts.scheme]
            if not parts.hostname or parts.scheme not in DEFAULT_PORTS or not parts.hostname.encode("idna"):
                raise ValueError("no host")
        except (ValueError, KeyError):
            raise InputError("Give the broker as mqtts://HOST[:PORT][/PREFIX], or mqtt://... without TLS.") from None
        prefix = unquote(parts.path).strip("/") or "rigsight"
        if "#" in url or {"+", "#"} & set(prefix) or prefix.startswith("$") or not prefix.isprintable():
            raise InputError("The topic prefix after the broker's host can't hold + or #, or start with $.")

        username, password = _credentials(credentials_file)
        if parts.scheme == "mqtt" and (ca_file or (password and not is_loopback(parts.hostname))):
            given = "a certificate authority would go unused" if ca_file else "the password would travel in the clear"
            raise InputError(f"mqtt:// is not encrypted, so {given}. Use mqtts://.")
        tls = verifying_context(ca_file) if parts.scheme == "mqtts" else None
        return cls(host=parts.hostname, port=port, prefix=prefix, tls=tls, username=username, password=password)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}/{self.prefix}"

    def open(self, station: Station) -> AbstractContextManager[Deliver]:
        from detection.alerts.mqtt import connect

        return connect(self, station)

    def __str__(self) -> str:
        return f"the broker {self.host}:{self.port}"


def _credentials(path: PathLike | None) -> tuple[str | None, str | None]:
    if path is None:
        username, password = os.environ.get(USERNAME_VARIABLE) or None, os.environ.get(PASSWORD_VARIABLE) or None
        if password and not username:
            raise InputError(f"{PASSWORD_VARIABLE} is set, but {USERNAME_VARIABLE} is not. Set both.")
        return username, password
    username, password = secret_lines(path, 2, "two lines: the user name, then the password")
    return username.strip(), password
