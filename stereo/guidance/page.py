"""Serve the live page, to this computer's user alone."""

import queue
import threading

from stereo.guidance.monitor import Monitor
from stereo.support.extras import needs_extra
from stereo.support.serving import LocalPage

with needs_extra("live"):
    import flask

LAST_WORD_S = 3.0
"""How long to stay up so that a browser learns how the capture ended. A hidden tab asks once a second."""


class LivePage(LocalPage):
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
        super().__init__(self._routes(), port=port)

    def close(self) -> None:
        if self.monitor.ending and self._watched.is_set():
            self._told.wait(LAST_WORD_S)
        super().close()

    def _routes(self) -> flask.Blueprint:
        routes = flask.Blueprint("live", __name__, static_folder="static", static_url_path="")

        @routes.get("/")
        def index() -> flask.Response:
            return routes.send_static_file("live.html")

        @routes.get("/state")
        def state() -> flask.Response:
            self._watched.set()
            now = self.monitor.state()
            response = flask.jsonify(now | {"takes_snapshots": self.takes_snapshots})
            if now["ending"]:
                response.call_on_close(self._told.set)
            return response

        @routes.get("/view/<int:index>")
        def view(index: int) -> flask.Response:
            return _image(self.monitor.view_jpeg(index))

        @routes.get("/depth")
        def depth() -> flask.Response:
            return _image(self.monitor.depth_jpeg())

        @routes.post("/snapshot")
        def snapshot() -> tuple[str, int]:
            if self.takes_snapshots:
                self.snapshots.put(None)
            return "", 204

        @routes.post("/finish")
        def finish() -> tuple[str, int]:
            self.finished.set()
            return "", 204

        return routes


def _image(jpeg: bytes | None) -> flask.Response:
    return flask.Response(jpeg, mimetype="image/jpeg") if jpeg else flask.Response(status=204)
