import json
import runpy
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from detection.alerts import Alerts
from detection.findings import Alert, Problem


@pytest.fixture(scope="session")
def alert_benchmarks():
    return Path(__file__).parents[3] / "benchmarks" / "alerts"


@pytest.fixture(scope="session")
def servers(alert_benchmarks):
    return SimpleNamespace(**runpy.run_path(alert_benchmarks / "mosquitto.py"))


@pytest.fixture
def broker(servers, tmp_path):
    with servers.Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def room(servers, broker):
    with servers.ControlRoom(broker) as room:
        yield room


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.delenv("RIGSIGHT_MQTT_USERNAME", raising=False)
    monkeypatch.delenv("RIGSIGHT_MQTT_PASSWORD", raising=False)
    monkeypatch.delenv("RIGSIGHT_WEBHOOK_TOKEN", raising=False)
    return lambda broker, **options: Alerts(broker, station="line 1", spool=tmp_path / "spool.sqlite", **options)


@pytest.fixture(scope="session")
def alert():
    def alert(alert_id, reason="Too dark.", asset="cabinet 12"):
        return Alert.of_problem(str(alert_id), asset, Problem(cause="dark", reason=reason))

    return alert


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """Issue a certificate for 127.0.0.1 from a private authority, made with some extensions."""

    def authority(*extensions):
        folder = tmp_path_factory.mktemp("authority")
        (folder / "bare.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")
        new = "openssl req -config bare.cnf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        identified = "-addext subjectKeyIdentifier=hash -addext authorityKeyIdentifier=keyid"
        for rest in (
            "-subj /CN=plant -keyout ca.key -out ca.pem " + " ".join(f"-addext {one}" for one in extensions),
            "-subj /CN=s -keyout key.pem -out server.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1",
        ):
            subprocess.run(f"{new} {identified} {rest}".split(), cwd=folder, check=True, capture_output=True)
        return folder

    return authority


@pytest.fixture
def endpoint():
    """Start a web server on loopback. `answer(alert)` gives a status, a status and headers, or None to hang up."""

    def endpoint(answer=lambda _: 204, certificates=None):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                alert = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
                reply = answer(alert)
                status, headers = reply if isinstance(reply, tuple) else (reply, {})
                requests.append(
                    SimpleNamespace(
                        alert=alert, path=self.path, headers=self.headers, status=status, s=time.monotonic()
                    )
                )
                if status is not None:
                    self.send_response_only(status)
                    for header in headers.items():
                        self.send_header(*header)
                    self.end_headers()

            def do_GET(self):
                self.do_POST()

        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "server.pem", certificates / "key.pem")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(server.shutdown)
        return SimpleNamespace(
            url=f"http{'s' * bool(certificates)}://127.0.0.1:{server.server_port}",
            requests=requests,
            taken=lambda: [one.alert["id"] for one in requests if one.status == 204],
        )

    with ExitStack() as stack:
        yield endpoint
