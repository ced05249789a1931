"""An HTTP endpoint as the place where alerts go."""

import logging
import os
import re
import ssl
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from http.client import HTTPException, responses
from string import punctuation
from typing import ClassVar, Self
from urllib import request
from urllib.error import URLError
from urllib.parse import quote, urlsplit

from detection.alerts.message import SHORTENED_WARNING, Message, percent_encoded
from detection.alerts.security import explain, is_loopback, secret_lines, verifying_context
from detection.alerts.sink import Deliver, SinkUnavailableError, Station
from stereo.support.errors import InputError
from stereo.support.files import PathLike

logger = logging.getLogger(__name__)

TOKEN_VARIABLE = "RIGSIGHT_WEBHOOK_TOKEN"
ANSWER_TIMEOUT_S = 20.0
LONGEST_RETRY_AFTER_S = 3600.0
SECRET_PARAMETER = re.compile(r"(token|key|secret|sig|signature|password|auth|code)=", re.IGNORECASE)
# Answers that say nothing of the alert itself, so that no other is worth offering either.
UNAVAILABLE_REMEDIES = {
    **dict.fromkeys(range(300, 400), "Redirects are not followed: give the final URL"),
    401: "Check the token",
    **dict.fromkeys([404, 405, 410], "Check the URL"),
    **dict.fromkeys([429, 503], "It is given time to recover"),
}


@dataclass(frozen=True, kw_only=True)
class Webhook:
    """An HTTP endpoint that takes each alert as a POST of JSON. Build one with `from_url`."""

    kind: ClassVar[str] = "webhook"
    batch_size: ClassVar[int] = 1

    # Many services put a secret into the path, so only the host is ever shown.
    address: str = field(repr=False)
    tls: ssl.SSLContext | None
    authorization: str | None = field(repr=False)

    @classmethod
    def from_url(cls, url: str, *, ca_file: PathLike | None = None, token_file: PathLike | None = None) -> Self:
        """Read `https://HOST[:PORT][/PATH]`, or `http://...` for no encryption.

        Args:
            ca_file: The certificate authority to trust, in PEM form. By default, those of the system.
            token_file: A bearer token, or a whole `Authorization` value such as `Basic ...`. By default, it comes
                from the variable RIGSIGHT_WEBHOOK_TOKEN.
        """
        try:
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https") or not (parts.hostname or "").encode("idna") or parts.port == 0:
                raise ValueError("no host")
        except ValueError:
            raise InputError("Give the webhook as https://HOST[:PORT][/PATH], or http://... without TLS.") from None
        if "@" in parts.netloc:
            raise InputError(
                "Keep credentials out of the webhook's URL, where other users of this machine can read them. "
                f"Set {TOKEN_VARIABLE}, or give a token file."
            )
        authorization = _authorization(token_file)
        exposed = (authorization or SECRET_PARAMETER.search(parts.query)) and not is_loopback(parts.hostname or "")
        if parts.scheme == "http" and (ca_file or exposed):
            given = "a certificate authority would go unused" if ca_file else "the token would travel in the clear"
            raise InputError(f"http:// is not encrypted, so {given}. Use https://.")
        path, query = (quote(part, safe=punctuation, errors="surrogateescape") for part in (parts.path, parts.query))
        address = parts._replace(path=path, query=query, fragment="").geturl()
        tls = verifying_context(ca_file) if parts.scheme == "https" else None
        return cls(address=address, tls=tls, authorization=authorization)

    def open(self, station: Station) -> AbstractContextManager[Deliver]:
        return nullcontext(self._deliver)

    def __str__(self) -> str:
        return f"the webhook at {urlsplit(self.address).netloc}"

    def _deliver(self, messages: Sequence[Message]) -> list[str | None]:
        return [self._offer(message) for message in messages]

    def _offer(self, message: Message) -> str | None:
        status = self._post(message.id, message.payload)
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            for payload in message.shortened():
                if (status := self._post(message.id, payload)) != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                    logger.warning(SHORTENED_WARNING, message.id, self)
                    break
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in (HTTPStatus.FORBIDDEN, HTTPStatus.REQUEST_TIMEOUT):
            raise ConnectionError(f"it answered {_named(status)}")  # The fault may be this alert's, or the server's.
        return None if 200 <= status < 300 else f"it refused an alert: {_named(status)}"

    def _post(self, alert_id: str, payload: bytes) -> int:
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": percent_encoded(alert_id),
            "User-Agent": "Rigsight",
        }
        if self.authorization:
            headers["Authorization"] = self.authorization
        try:
            with self._opener().open(
                request.Request(self.address, payload, headers), timeout=ANSWER_TIMEOUT_S
            ) as reply:
                status, retry_after_s = reply.status, _seconds(reply.headers.get("Retry-After", ""))
        except URLError as error:
            if isinstance(error.reason, str | BrokenPipeError | ConnectionResetError):
                raise ConnectionError("the connection was lost") from None
            raise SinkUnavailableError(explain(error.reason)) from None
        except HTTPException:  # Its message can quote the URL, or what the server echoed.
            raise ConnectionError("it gave no HTTP answer") from None
        if status in UNAVAILABLE_REMEDIES or (retry_after_s and status >= HTTPStatus.INTERNAL_SERVER_ERROR):
            remedy = UNAVAILABLE_REMEDIES.get(status, UNAVAILABLE_REMEDIES[503])
            raise SinkUnavailableError(f"it answered {_named(status)}. {remedy}", retry_after_s)
        return status

    def _opener(self) -> request.OpenerDirector:
        """One that follows no redirect, and goes through the system's proxy only where that can't read the request."""
        opener = request.OpenerDirector()
        opener.add_handler(request.HTTPHandler() if self.tls is None else request.HTTPSHandler(context=self.tls))
        if self.tls is not None and not is_loopback(urlsplit(self.address).hostname or ""):
            opener.add_handler(request.ProxyHandler())
        return opener


def _authorization(path: PathLike | None) -> str | None:
    [token] = secret_lines(path, 1, "one line: the token") if path else [os.environ.get(TOKEN_VARIABLE, "")]
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"The token in {path or TOKEN_VARIABLE} holds a character that HTTP can't send. Copy it anew.")
    return None if not token else token if " " in token else f"Bearer {token}"


def _named(status: int) -> str:
    return f"{status} {responses.get(status, '')}".strip()


def _seconds(retry_after: str) -> float:
    """Read Retry-After, which is a number of seconds or a date (RFC 9110, section 10.2.3)."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else int(retry_after)
    except (ValueError, OverflowError):
        return 0.0
    return min(max(seconds, 0.0), LONGEST_RETRY_AFTER_S)
