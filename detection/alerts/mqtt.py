"""One connection to an MQTT 5 broker, within the limits that the broker announces."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from detection.alerts.message import SHORTENED_WARNING, Message, now, percent_encoded
from detection.alerts.security import explain
from detection.alerts.sink import Deliver, SinkUnavailableError, Station
from stereo.support.extras import needs_extra

with needs_extra("deploy"):
    from paho.mqtt import client as paho
    from paho.mqtt.enums import CallbackAPIVersion
    from paho.mqtt.properties import Properties
    from paho.mqtt.reasoncodes import ReasonCode

if TYPE_CHECKING:
    from detection.alerts.broker import Broker

logger = logging.getLogger(__name__)

STATUS_VERSION = 1
KEEP_ALIVE_S = 30
ANSWER_TIMEOUT_S = 20.0
NO_SUBSCRIBERS, RETAIN_NOT_SUPPORTED, QOS_NOT_SUPPORTED = 0x10, 0x9A, 0x9B
NO_QOS_1 = "it doesn't acknowledge messages, so alerts could be lost. Let it accept QoS 1"


def packet_bytes(topic: str, payload: bytes) -> int:
    """The size of a QoS 1 PUBLISH packet with no properties (MQTT 5.0, sections 2.1.4 and 3.3)."""
    remaining = 2 + len(topic.encode()) + 2 + 1 + len(payload)
    return 1 + math.ceil(remaining.bit_length() / 7) + remaining


@dataclass(frozen=True)
class Limits:
    """What a CONNACK asks of a publisher. The defaults are those of MQTT 5.0, section 3.2.2.3."""

    in_flight: int = 65535
    packet_bytes: int = 268_435_460
    qos: int = 2
    retain: bool = True
    keep_alive_s: int = KEEP_ALIVE_S

    @classmethod
    def of(cls, properties: Properties) -> Self:
        given = properties.json()
        return cls(
            given.get("ReceiveMaximum", cls.in_flight),
            given.get("MaximumPacketSize", cls.packet_bytes),
            given.get("MaximumQoS", cls.qos),
            bool(given.get("RetainAvailable", cls.retain)),
            given.get("ServerKeepAlive") or cls.keep_alive_s,
        )


class _RetainRefusedError(SinkUnavailableError):
    pass


@contextmanager
def connect(broker: "Broker", station: Station) -> Iterator[Deliver]:
    # The last will is sent before the broker can say whether it retains messages.
    for retain in (True, False):
        with closing(_Connection(broker, station, retain)) as connection:
            try:
                connection.open()
            except _RetainRefusedError:
                if retain:
                    continue
                raise
            yield connection.deliver
            connection.sign_off()
            return


class _Connection:
    def __init__(self, broker: "Broker", station: Station, retain: bool) -> None:
        self._broker, self._station = broker, station
        self._status_topic = f"{broker.prefix}/{percent_encoded(station.name)}/status"
        self._limits = Limits()
        self._unanswered: set[int] = set()
        self._answers: dict[int, ReasonCode] = {}
        self._ending: Exception | None = None
        self._heartbeat_due_s = -math.inf
        self._retain = retain

        client = self._client = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish = self._on_publish
        client.max_inflight_messages = 0  # paho's window is fixed before the broker names its own, so we keep it.
        client.username_pw_set(broker.username, broker.password)
        client.will_set(self._status_topic, json.dumps({"version": STATUS_VERSION, "state": "lost"}), 1, retain)
        if broker.tls is not None:
            client.tls_set_context(broker.tls)

    def open(self) -> None:
        try:
            self._client.connect(self._broker.host, self._broker.port, keepalive=KEEP_ALIVE_S)
        except OSError as error:
            raise SinkUnavailableError(explain(error)) from error
        self._await(self._client.is_connected)
        if self._limits.qos < 1:
            raise SinkUnavailableError(NO_QOS_1)
        self._heartbeat("running")

    def deliver(self, messages: Sequence[Message]) -> list[str | None]:
        """A broker acknowledges a message before it saves it, so one counts as taken only after a later heartbeat."""
        self._poll(0)
        sent = [self._publish_alert(message) for message in messages]
        self._await(lambda: not self._unanswered)
        refusals = [self._refusal(packet_id) for packet_id in sent]
        if None in refusals or time.monotonic() >= self._heartbeat_due_s:
            self._heartbeat("running", just_taken=refusals.count(None))
        return refusals

    def sign_off(self) -> None:
        self._heartbeat("stopped")
        self._client.disconnect()

    def close(self) -> None:
        if (socket := self._client.socket()) is not None:
            socket.close()

    def _publish_alert(self, message: Message) -> int | None:
        """Return the packet's id, or None if no form of the alert is small enough."""
        topic = message.topic or self._topic(json.loads(message.payload))
        if self._fits(topic, message.payload):
            return self._publish(topic, message.payload)
        for payload in message.shortened():
            if self._fits(topic, payload):
                logger.warning(SHORTENED_WARNING, message.id, self._broker)
                return self._publish(topic, payload)
        return None

    def _topic(self, alert: dict[str, Any]) -> str:
        station, asset = percent_encoded(alert["station"]), percent_encoded(alert["asset"])
        return f"{self._broker.prefix}/{station}/alerts/{asset}/{alert['kind']}"

    def _refusal(self, packet_id: int | None) -> str | None:
        if packet_id is None:
            return self._too_large("an alert, even shortened,")
        reason = self._answers.pop(packet_id)
        if reason.value == NO_SUBSCRIBERS:  # A restarted broker may have forgotten the control room.
            return f"nobody is listening. Subscribe to {self._broker.prefix}/+/alerts/#"
        if reason.is_failure:
            return f"it refused an alert: {reason}. Check this user's rights below {self._broker.prefix}/, and quota"
        return None

    def _too_large(self, what: str) -> str:
        return f"{what} exceeds its maximum packet size of {self._limits.packet_bytes} bytes. Raise that"

    def _heartbeat(self, state: str, just_taken: int = 0) -> None:
        status = {"version": STATUS_VERSION, "state": state, "time": now(), **self._station.vitals()}
        status["alerts_waiting"] = max(0, status["alerts_waiting"] - just_taken)
        payload = json.dumps(status).encode()
        if not self._fits(self._status_topic, payload):
            raise SinkUnavailableError(self._too_large("even the status"))
        packet_id = self._publish(self._status_topic, payload, retain=self._retain and self._limits.retain)
        self._await(lambda: not self._unanswered)
        del self._answers[packet_id]
        self._heartbeat_due_s = time.monotonic() + min(self._station.heartbeat_s, self._limits.keep_alive_s / 2)

    def _fits(self, topic: str, payload: bytes) -> bool:
        return packet_bytes(topic, payload) <= self._limits.packet_bytes

    def _publish(self, topic: str, payload: bytes, *, retain: bool = False) -> int:
        self._await(lambda: len(self._unanswered) < self._limits.in_flight)
        packet_id = self._client.publish(topic, payload, qos=1, retain=retain).mid
        self._unanswered.add(packet_id)
        return packet_id

    def _await(self, condition: Callable[[], bool]) -> None:
        answers, deadline_s = len(self._answers), time.monotonic() + ANSWER_TIMEOUT_S
        while not condition():
            self._poll(1)
            if len(self._answers) > answers:
                answers, deadline_s = len(self._answers), time.monotonic() + ANSWER_TIMEOUT_S
            elif time.monotonic() > deadline_s:
                raise TimeoutError("it doesn't answer")

    def _poll(self, timeout_s: float) -> None:
        result = self._client.loop(timeout_s)
        if self._ending is not None:
            raise self._ending
        if result != paho.MQTT_ERR_SUCCESS:
            raise ConnectionError("the connection was lost")

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._limits = Limits.of(properties)
        if reason.value == RETAIN_NOT_SUPPORTED:
            self._ending = _RetainRefusedError(f"it refused the connection: {reason}")
        elif reason.value == QOS_NOT_SUPPORTED:
            self._ending = SinkUnavailableError(NO_QOS_1)
        elif reason.is_failure:
            remedy = _redirection(properties) or "Check the credentials, and that it speaks MQTT 5"
            self._ending = SinkUnavailableError(f"it refused the connection: {reason}. {remedy}")

    def _on_disconnect(self, _client: Any, _data: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            words = [f"it ended the connection: {reason}", properties and _redirection(properties)]
            self._ending = ConnectionError(". ".join(filter(None, words)))

    def _on_publish(self, _client: Any, _data: Any, packet_id: int, reason: ReasonCode, _properties: Any) -> None:
        self._unanswered.discard(packet_id)
        self._answers[packet_id] = reason


def _redirection(properties: Properties) -> str | None:
    """Credentials go only to the host that the user named, so a Server Reference is reported and not followed."""
    server = properties.json().get("ServerReference")
    return server and f"It refers to {server!r}: give that address, if you trust it"
