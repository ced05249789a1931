"""A Mosquitto broker on loopback, and a control room that listens to it."""

import getpass
import json
import shutil
import socket
import subprocess
import threading
import time

from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

DURABLE = "persistence true\nautosave_on_changes true\nautosave_interval 1\nmax_queued_messages 0"


def wait_until(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError("the awaited condition never held")
        time.sleep(0.01)
    return result


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self._process, self._config = f"mqtt://127.0.0.1:{self.port}", None, folder / "mosquitto.conf"
        lines = [f"user {getpass.getuser()}", f"persistence_location {folder}/", f"listener {self.port} 127.0.0.1"]
        self._config.write_text("\n".join([*lines, DURABLE, settings, ""]))

    def start(self):
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        self._process = subprocess.Popen([program, "-c", self._config], stderr=subprocess.DEVNULL)
        wait_until(self._listens)
        return self

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class ControlRoom:
    """Subscribes with a lasting session, so that the broker keeps what it misses."""

    def __init__(self, broker, ca_file=None, login=(None, None)):
        self.messages, subscribed = [], threading.Event()
        self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "control-room", protocol=mqtt.MQTTv5)
        self._client.on_connect = lambda client, *_: client.subscribe("#", qos=1)
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = lambda _, __, one: self.messages.append((one.topic, json.loads(one.payload)))
        self._client.reconnect_delay_set(1, 1)
        self._client.username_pw_set(*login)
        if ca_file:
            self._client.tls_set(ca_file)
        lasting = Properties(PacketTypes.CONNECT)
        lasting.SessionExpiryInterval = 86400
        self._client.connect("127.0.0.1", broker.port, clean_start=False, properties=lasting)
        self._client.loop_start()
        wait_until(subscribed.is_set)

    @property
    def alerts(self):
        return [payload for topic, payload in list(self.messages) if "/alerts/" in topic]

    @property
    def states(self):
        return [payload["state"] for topic, payload in list(self.messages) if topic.endswith("/status")]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()
