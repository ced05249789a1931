"""Serve the live page, to this computer's user alone."""

import queue
import secrets
import socket
import threading
from typing import Self

from stereo.guidance.monitor import Monitor
from stereo.support.errors import InputError
from stereo.support.extras import needs_extra

with needs_extra("live"):
    import flask
    from werkzeug.serving import WSGIRequestHandler, make_server

LOOPBACK = "127.0.0.1"
LAST_WORD_S = 3.0
"""How long to stay up so that a browser learns how the capture ended. A hidden tab asks once a second."""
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


class LivePage:
    """A web server on loopback, under an address that can't be guessed. Use it in a `with` block.

    Args:
        port: 0 takes any free one.
        takes_snapshots: Offer a button that asks for one set.

    Attributes:
        snapshots: Gets an item for each press of that button.
        finished: Set when the user presses Finish.
    """

    def __init__(self, monitor: Monitor, *, port: int = 0, takes_snapshots: bool = False) -> None:
        self.monitor = monitor
        self.snapshots: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.finished = threading.Event()
        self.takes_snapshots = takes_snapshots
        self._watched, self._told = threading.Event(), threading.Event()
        prefix = f"/{secrets.token_urlsafe(16)}"
        try:
            # Werkzeug would end the whole process if it failed to bind.
            with socket.create_server((LOOPBACK, port)) as listening:
                self._server = make_server(
                    LOOPBACK, port, self._app(prefix), True, request_handler=_QuietHandler, fd=listening.fileno()
                )
                self.url = f"http://{LOOPBACK}:{listening.getsockname()[1]}{prefix}/"
        except OSError as error:
            raise InputError(
                f"Port {port} can't be used ({error.strerror}). Choose another, or leave it out."
            ) from error
        threading.Thread(target=self._server.serve_forever, args=(0.1,), name="live-page", daemon=True).start()

    def close(self) -> None:
        if self.monitor.ending and self._watched.is_set():
            self._told.wait(LAST_WORD_S)
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _app(self, prefix: str) -> flask.Flask:
        app = flask.Flask(__name__, static_url_path=prefix)
        # Another site could point its own name at loopback, and so become our origin.
        app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=0)
        app.before_request(_refuse_other_sites)
        app.after_request(_with_headers)

        @app.get(f"{prefix}/")
        def index() -> flask.Response:
            return app.send_static_file("live.html")

        @app.get(f"{prefix}/state")
        def state() -> flask.Response:
            self._watched.set()
            now = self.monitor.state()
            response = flask.jsonify(now | {"takes_snapshots": self.takes_snapshots})
            if now["ending"]:
                response.call_on_close(self._told.set)
            return response

        @app.get(f"{prefix}/view/<int:index>")
        def view(index: int) -> flask.Response:
            return _image(self.monitor.view_jpeg(index))

        @app.get(f"{prefix}/depth")
        def depth() -> flask.Response:
            return _image(self.monitor.depth_jpeg())

        @app.post(f"{prefix}/snapshot")
        def snapshot() -> tuple[str, int]:
            if self.takes_snapshots:
                self.snapshots.put(None)
            return "", 204

        @app.post(f"{prefix}/finish")
        def finish() -> tuple[str, int]:
            self.finished.set()
            return "", 204

        return app


def _refuse_other_sites() -> None:
    request = flask.request
    own = request.host_url.rstrip("/")
    from_elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if from_elsewhere or (request.origin or (None if request.method == "POST" else own)) != own:
        flask.abort(403)


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    return response


def _image(jpeg: bytes | None) -> flask.Response:
    return flask.Response(jpeg, mimetype="image/jpeg") if jpeg else flask.Response(status=204)
