import json
import logging
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stereo
from detection.alerts.message import percent_encoded
from detection.inspection import Alert, Broker, Problem, Rules, SpoolError
from stereo.capture import record

SECRET = "correct horse"
ALERT = Alert.of_problem("1", "cabinet 12", Problem(cause="dark", reason="Too dark."))


def test_defects_gaps_and_verdicts_arrive_once_and_equipment_never(
    servers, broker, room, connect, inspect, faulty, darkened, tmp_path
):
    folder = tmp_path / "bay #3+4"
    record([faulty.frames, faulty.frames, darkened(faulty.frames), darkened(faulty.frames)], folder)
    rules = Rules(classes={"loose_part": {"equipment": True}})
    for runs in (1, 2):
        with connect(f"{broker.url}/plant/north") as alerts:
            inspection = inspect(stereo.Recording(folder), rules, alerts=alerts, overwrite=True)
        servers.wait_until(lambda runs=runs: room.states.count("stopped") == runs)

    first, second = room.alerts[:4], room.alerts[4:]
    assert [alert["kind"] for alert in first] == ["finding", "finding", "not-inspected", "verdict"]
    assert [alert["id"] for alert in first[:2]] == [finding.id for finding in inspection.findings]
    assert [alert["id"] for alert in second] == [alert["id"] for alert in first]
    assert first[0]["text"].startswith("bay #3+4, condensation, 0.")
    assert {alert["version"] for alert in first} == {2}
    assert "too dark" in first[2]["detail"]["reason"]
    assert "plant/north/line%201/alerts/bay%20%233%2B4/finding" in dict(room.messages)


@given(st.text(min_size=1))
def test_any_name_is_one_plain_topic_level(name):
    level = percent_encoded(name)
    assert unquote(level) == name
    assert level.isprintable()
    assert not set(level) & set("/+#$")


def test_alerts_outlast_an_unreachable_broker_and_the_run(servers, broker, room, connect, caplog):
    broker.kill()
    alerts = connect(broker.url)
    alerts.send(ALERT)
    servers.wait_until(lambda: f"Can't deliver to the broker 127.0.0.1:{broker.port}" in caplog.text)
    alerts.close(patience_s=0)
    assert alerts.waiting == 1
    assert f"the next run with the broker 127.0.0.1:{broker.port} sends them" in caplog.text

    broker.start()
    with connect(broker.url) as alerts:
        assert alerts.flush(30)
    assert servers.wait_until(lambda: room.alerts)[0]["text"] == "cabinet 12, not inspected: Too dark."


def test_an_alert_waits_until_somebody_listens(servers, broker, connect, caplog):
    with connect(broker.url) as alerts:
        alerts.send(ALERT)
        servers.wait_until(lambda: "nobody is listening" in caplog.text)
        with servers.ControlRoom(broker) as room:
            assert servers.wait_until(lambda: room.alerts)[0]["id"] == ALERT.id


def test_the_heart_beats_and_a_killed_inspector_leaves_its_will(servers, broker, room, tmp_path):
    script = (
        "import sys; from detection.inspection import Alerts as A; A(sys.argv[1], spool=sys.argv[2], heartbeat_s=0.05)"
    )
    command = [sys.executable, "-c", f"{script}; input()", broker.url, tmp_path / "spool.sqlite"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as inspector:
        servers.wait_until(lambda: room.states.count("running") >= 3)
        inspector.kill()
    assert servers.wait_until(lambda: room.states[-1] == "lost")


def test_no_alert_is_lost_when_broker_and_inspector_are_killed(alert_benchmarks):
    result = json.loads(subprocess.check_output([sys.executable, alert_benchmarks / "outages.py", "--alerts", "200"]))
    assert (result["alerts"], result["lost"], result["repeats_with_another_id"]) == (200, 0, 0)


def test_a_full_spool_still_lets_the_report_be_written(broker, connect, inspect, faulty, tmp_path):
    broker.kill()
    alerts = connect(broker.url, spool_limit_bytes=1)
    with pytest.raises(SpoolError, match="Every finding is in"):
        inspect({f"cabinet {number}": [faulty.frames] for number in range(4)}, alerts=alerts)
    alerts.close(patience_s=0)
    assert len(json.loads((tmp_path / "out" / "findings.json").read_bytes())["findings"]) == 12


@pytest.fixture(scope="module")
def secured(servers, tmp_path_factory):
    """A broker with a certificate for 127.0.0.1 alone, a password, and leave to publish below `rigsight`."""
    folder = tmp_path_factory.mktemp("secured")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 1"
    files = "-keyout key.pem -out ca.pem -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{request} {files}".split(), cwd=folder, check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", "passwords", "rig", SECRET], cwd=folder, check=True)
    (folder / "rights").write_text("user rig\ntopic readwrite rigsight/#\ntopic write +/+/status\n")
    paths = {"certfile": "ca.pem", "keyfile": "key.pem", "password_file": "passwords", "acl_file": "rights"}
    settings = "\n".join(f"{key} {folder / name}" for key, name in paths.items())
    with servers.Mosquitto(folder, settings) as broker, servers.ControlRoom(broker, folder / "ca.pem", ("rig", SECRET)):
        yield SimpleNamespace(url=f"mqtts://127.0.0.1:{broker.port}", ca_file=folder / "ca.pem")


@pytest.mark.parametrize("source", ["environment", "file"])
def test_tls_and_credentials_deliver_and_are_never_logged(secured, connect, source, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    (tmp_path / "login").write_bytes(f"\ufeffrig\r\n{SECRET}\r\n\r\n".encode())
    if source == "environment":
        monkeypatch.setenv("RIGSIGHT_MQTT_USERNAME", "rig")
        monkeypatch.setenv("RIGSIGHT_MQTT_PASSWORD", SECRET)
    login = tmp_path / "login" if source == "file" else None
    broker = Broker.from_url(secured.url, ca_file=secured.ca_file, credentials_file=login)
    with connect(broker) as alerts:
        alerts.send(ALERT)
        assert alerts.flush(30)
    assert SECRET not in caplog.text + repr(broker)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("authority", "certificate is not trusted"),
        ("host", "mismatch"),
        ("password", "refused the connection"),
        ("topic", "refused an alert"),
    ],
)
def test_a_refusal_is_explained_and_the_alert_kept(servers, secured, connect, tmp_path, caplog, fault, message):
    (tmp_path / "login").write_text(f"rig\n{SECRET}{'!' * (fault == 'password')}")
    url = {"host": secured.url.replace("127.0.0.1", "localhost"), "topic": f"{secured.url}/other"}.get(
        fault, secured.url
    )
    ca_file = None if fault == "authority" else secured.ca_file
    alerts = connect(Broker.from_url(url, ca_file=ca_file, credentials_file=tmp_path / "login"))
    alerts.send(ALERT)
    servers.wait_until(lambda: message in caplog.text)
    alerts.close(patience_s=0)
    assert alerts.waiting == 1
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"mqtts://rig:{SECRET}@localhost", "Keep credentials out"),
        ("mqtt://broker.invalid", "in the clear"),
        ("localhost:1883", "Give the broker as"),
        ("mqtts://localhost:port", "Give the broker as"),
        ("mqtts://localhost/plant/+", "can't hold"),
    ],
)
def test_an_unsafe_or_malformed_url_is_refused_before_connecting(url, message, monkeypatch):
    monkeypatch.setenv("RIGSIGHT_MQTT_USERNAME", "rig")
    monkeypatch.setenv("RIGSIGHT_MQTT_PASSWORD", SECRET)
    with pytest.raises(stereo.InputError, match=message) as caught:
        Broker.from_url(url)
    assert SECRET not in str(caught.value)
