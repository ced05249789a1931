"""Serve a page to this computer's user alone."""

import secrets
import socket
import threading
from typing import Self

from stereo.support.errors import InputError
from stereo.support.extras import needs_extra

with needs_extra("live"):
    import flask
    from werkzeug.serving import WSGIRequestHandler, make_server

LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log(self, *_: object) -> None:
        """Keep the secret address out of logs."""


class LocalPage:
    """A web server on loopback, under an address that can't be guessed. Use it in a `with` block.

    Args:
        routes: With their static files.
        port: 0 takes any free one.
        max_request_bytes: The largest body that a request may have.
    """

    def __init__(self, routes: flask.Blueprint, *, port: int = 0, max_request_bytes: int = 0) -> None:
        prefix = f"/{secrets.token_urlsafe(16)}"
        app = flask.Flask(__name__, static_folder=None)
        # Another site could point its own name at loopback, and so become our origin.
        app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=max_request_bytes)
        app.before_request(_refuse_other_sites)
        app.after_request(_with_headers)
        app.register_blueprint(routes, url_prefix=prefix)
        try:
            # Werkzeug would end the whole process if it failed to bind.
            with socket.create_server((LOOPBACK, port)) as listening:
                self._server = make_server(
                    LOOPBACK, port, app, True, request_handler=_QuietHandler, fd=listening.fileno()
                )
                self.url = f"http://{LOOPBACK}:{listening.getsockname()[1]}{prefix}/"
        except OSError as error:
            raise InputError(
                f"Port {port} can't be used ({error.strerror}). Choose another, or leave it out."
            ) from error
        threading.Thread(target=self._server.serve_forever, args=(0.1,), name="local-page", daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _refuse_other_sites() -> None:
    request = flask.request
    own = request.host_url.rstrip("/")
    from_elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if from_elsewhere or (request.origin or (None if request.method == "POST" else own)) != own:
        flask.abort(403)


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    return response
