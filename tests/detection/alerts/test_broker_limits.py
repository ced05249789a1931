"""What a broker announces in its CONNACK is obeyed. A relay in front of Mosquitto watches the packets."""

import select
import socket
import socketserver
import ssl
import threading
import time
from contextlib import ExitStack, suppress
from itertools import pairwise
from types import SimpleNamespace

import pytest

from detection.alerts import Broker
from detection.alerts.mqtt import packet_bytes

PUBLISH, PUBACK = 3, 4


def read_packet(connection):
    packet, length = connection.recv(1), 0
    if not packet:
        raise ConnectionError
    for shift in range(0, 28, 7):
        packet += connection.recv(1)
        length |= (packet[-1] & 127) << shift
        if packet[-1] < 128:
            break
    return packet + connection.recv(length, socket.MSG_WAITALL) if length else packet


@pytest.fixture
def limited(servers, tmp_path):
    """Start Mosquitto with some settings, a control room, and a relay that hangs up where `breaks(packet)`."""

    def limited(settings="", breaks=lambda _: False):
        broker = stack.enter_context(servers.Mosquitto(tmp_path, f"allow_anonymous true\n{settings}"))
        seen = SimpleNamespace(room=stack.enter_context(servers.ControlRoom(broker)))
        seen.connected_s, seen.published, seen.most_in_flight = [], [], 0

        class Relay(socketserver.BaseRequestHandler):
            def handle(self):
                seen.connected_s.append(time.monotonic())
                with socket.create_connection(("127.0.0.1", broker.port)) as upstream, suppress(ConnectionError):
                    in_flight = 0
                    while True:
                        # Answers are held back until the client has sent all that it will.
                        ready = select.select([self.request], [], [], 0.01)[0]
                        source = (ready or select.select([self.request, upstream], [], [])[0])[0]
                        packet = read_packet(source)
                        if breaks(packet):
                            return
                        in_flight += {PUBLISH: 1, PUBACK: -1}.get(packet[0] >> 4, 0)
                        seen.most_in_flight = max(seen.most_in_flight, in_flight)
                        seen.published += [packet] * (packet[0] >> 4 == PUBLISH)
                        (upstream if source is self.request else self.request).sendall(packet)

        relay = stack.enter_context(socketserver.TCPServer(("127.0.0.1", 0), Relay))
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(relay.shutdown)
        seen.url = f"mqtt://127.0.0.1:{relay.server_address[1]}"
        return seen

    with ExitStack() as stack:
        yield limited


def deliver(alerts, *some):
    with alerts:
        for one in some:
            alerts.send(one)
        assert alerts.flush(30)


@pytest.mark.parametrize("window", [1, 4])
def test_no_more_is_in_flight_than_the_receive_maximum(servers, limited, connect, alert, window):
    broker = limited(f"max_inflight_messages {window}")
    deliver(connect(broker.url), *map(alert, range(30)))
    servers.wait_until(lambda: len(broker.room.alerts) == 30)
    assert [one["id"] for one in broker.room.alerts] == [str(number) for number in range(30)]
    assert broker.most_in_flight <= window
    assert len(broker.connected_s) == 1


def test_a_large_alert_is_shortened_and_says_so(servers, limited, connect, alert, caplog):
    broker = limited("max_packet_size 800")
    deliver(connect(broker.url), alert("large", "Dark. " * 900), alert("small"))
    large, small = servers.wait_until(lambda: len(broker.room.alerts) == 2 and broker.room.alerts)
    assert (large["id"], large["shortened"], large["detail"]["cause"]) == ("large", True, "dark")
    assert large["text"].startswith("cabinet 12, not inspected: Dark.")
    assert "shortened" not in small
    assert "Alert large is too large" in caplog.text
    assert len(broker.connected_s) == 1


def test_an_alert_that_no_packet_can_hold_is_kept_and_blocks_nothing(servers, limited, connect, alert, caplog):
    broker = limited("max_packet_size 800")
    alerts = connect(broker.url)
    alerts.send(alert("huge", asset="W" * 900))
    alerts.send(alert("small"))
    servers.wait_until(lambda: broker.room.alerts and alerts.waiting == 1)
    alerts.close(patience_s=0)
    assert "maximum packet size of 800 bytes" in caplog.text
    assert max(map(len, broker.published)) <= 800


@pytest.mark.parametrize("letters", [10, 8100, 9000])
def test_the_size_of_a_packet_is_reckoned_exactly(limited, connect, alert, letters):
    broker = limited()
    deliver(connect(broker.url), alert(1, "x" * letters))
    [packet] = [one for one in broker.published if b"/alerts/" in one]
    topic = "rigsight/line%201/alerts/cabinet%2012/not-inspected"
    assert packet_bytes(topic, packet[packet.index(b'{"version"') :]) == len(packet)


@pytest.mark.parametrize("fault", ["unannounced limit", "hang-up"])
def test_an_alert_that_breaks_the_connection_blocks_nothing(servers, limited, connect, alert, fault):
    broker = limited(breaks=lambda one: len(one) > 2000) if fault == "hang-up" else limited("message_size_limit 2000")
    alerts = connect(broker.url)
    for one in (alert(1), alert("large", "Dark. " * 900), alert(2)):
        alerts.send(one)
    servers.wait_until(lambda: {one["id"] for one in broker.room.alerts} == {"1", "2"} and alerts.waiting == 1)
    alerts.close(patience_s=0)


@pytest.mark.parametrize("available", [True, False])
def test_the_status_is_retained_only_where_that_is_available(servers, limited, connect, alert, available):
    broker = limited(f"retain_available {str(available).lower()}")
    deliver(connect(broker.url), alert(1))
    servers.wait_until(lambda: broker.room.alerts and broker.room.states[-1] == "stopped")
    assert {packet[0] & 1 for packet in broker.published if b"/status" in packet} == {available}


def test_a_broker_without_qos_1_is_named_and_the_alert_kept(servers, limited, connect, alert, caplog):
    broker = limited("max_qos 0")
    alerts = connect(broker.url)
    alerts.send(alert(1))
    servers.wait_until(lambda: "Let it accept QoS 1" in caplog.text)
    alerts.close(patience_s=0)
    assert (alerts.waiting, broker.published) == (1, [])


def test_the_heart_beats_within_the_server_keep_alive(servers, limited, connect):
    broker = limited("max_keepalive 10")
    with connect(broker.url, heartbeat_s=600):
        servers.wait_until(lambda: broker.room.states.count("running") == 2, timeout_s=10)
    assert len(broker.connected_s) == 1


def test_delays_grow_across_short_connections(servers, limited, connect, caplog):
    broker = limited(breaks=lambda packet: packet[0] >> 4 == PUBLISH)
    with connect(broker.url):
        servers.wait_until(lambda: len(broker.connected_s) >= 5)
    delays_s = [later - earlier for earlier, later in pairwise(broker.connected_s)]
    assert all(delay_s >= least_s for delay_s, least_s in zip(delays_s, [0.2, 0.4, 0.8, 1.6], strict=False))
    assert caplog.text.count("Can't deliver") == 1


@pytest.mark.parametrize("sound", [False, True])
def test_strict_checking_is_named_and_its_remedy_works(servers, authority, connect, alert, tmp_path, caplog, sound):
    folder = authority("basicConstraints=critical,CA:TRUE", *["keyUsage=critical,keyCertSign"] * sound)
    settings = f"allow_anonymous true\ncertfile {folder / 'server.pem'}\nkeyfile {folder / 'key.pem'}"
    with servers.Mosquitto(tmp_path, settings) as server:
        broker = Broker.from_url(f"mqtts://127.0.0.1:{server.port}", ca_file=folder / "ca.pem")
        broker.tls.verify_flags |= ssl.VERIFY_X509_STRICT  # As Python does from 3.13 on.
        alerts = connect(broker)
        alerts.send(alert(1))
        servers.wait_until(lambda: ("nobody is listening" if sound else "strict X.509 check") in caplog.text)
        alerts.close(patience_s=0)
    assert ("key usage" in caplog.text) != sound
