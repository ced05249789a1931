"""The thread that carries alerts from the spool to the broker."""

import json
import logging
import ssl
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from detection.alerts.broker import Broker
from detection.alerts.spool import Spool, SpoolError
from stereo.support.extras import needs_extra

with needs_extra("deploy"):
    from paho.mqtt import client as mqtt
    from paho.mqtt.enums import CallbackAPIVersion
    from paho.mqtt.reasoncodes import ReasonCode

logger = logging.getLogger(__name__)

WINDOW = 20
POLL_S = 0.02
SETTLE_S = 0.25
FIRST_RETRY_S, LAST_RETRY_S = 1.0, 60.0
ANSWER_TIMEOUT_S = 20.0
RECONNECT_DELAYS_S = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0)
NO_SUBSCRIBERS = 0x10


class _Connection:
    """One connection, driven from one thread.

    A broker acknowledges a message before it saves or forwards it. So an alert leaves the spool only once the broker
    has also answered a later heartbeat, and is sent again if the connection ends first. One that the broker refuses,
    or has no subscriber for, is tried again later: a restarted broker may have forgotten the control room.
    """

    def __init__(self, courier: "Courier") -> None:
        self._courier, self._spool = courier, courier.spool
        self._in_flight: dict[int, int] = {}
        self._acknowledged: list[int] = []
        self._heartbeats: dict[int, list[int]] = {}
        self._last_sent = 0
        self._last_heartbeat_s = -float("inf")
        self._retry_at_s: float | None = None
        self._retry_delay_s = FIRST_RETRY_S
        self._last_answer_s = time.monotonic()
        self._refusal: ReasonCode | None = None

        broker = courier.broker
        self._client = mqtt.Client(CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5, reconnect_on_failure=False)
        self._client.on_connect, self._client.on_publish = self._on_connect, self._on_publish
        self._client.username_pw_set(broker.username, broker.password)
        self._client.will_set(courier.status_topic, json.dumps({"version": 1, "state": "lost"}), qos=1, retain=True)
        if broker.tls is not None:
            self._client.tls_set_context(broker.tls)

    def serve(self) -> None:
        """Deliver until the courier is stopped. Raises OSError if the connection fails."""
        try:
            self._client.connect(self._courier.broker.host, self._courier.broker.port, keepalive=30)
            while not self._client.is_connected():
                self._poll(expecting=True)
            self._courier.connected()
            while not self._courier.stopping.is_set():
                self._send_alerts()
                due_s = SETTLE_S if self._acknowledged else self._courier.heartbeat_s
                if time.monotonic() - self._last_heartbeat_s >= due_s:
                    self._send_heartbeat("running")
                self._poll(expecting=bool(self._in_flight or self._heartbeats))
            self._send_heartbeat("stopped")
            while self._heartbeats:
                self._poll(expecting=True)
            self._client.disconnect()
        finally:
            if (socket := self._client.socket()) is not None:
                socket.close()

    def _poll(self, *, expecting: bool) -> None:
        result = self._client.loop(POLL_S)
        if self._refusal is not None:
            raise ConnectionError(f"it refused the connection: {self._refusal}")
        if result != mqtt.MQTT_ERR_SUCCESS:
            raise ConnectionError("the connection was lost")
        if not expecting:
            self._last_answer_s = time.monotonic()
        elif time.monotonic() - self._last_answer_s > ANSWER_TIMEOUT_S:
            raise TimeoutError("it doesn't answer")

    def _send_alerts(self) -> None:
        settled = not (self._in_flight or self._acknowledged or self._heartbeats)
        if settled and self._retry_at_s is not None and time.monotonic() > self._retry_at_s:
            self._last_sent, self._retry_at_s = 0, None
        for number, topic, payload in self._spool.waiting(self._last_sent, WINDOW - len(self._in_flight)):
            self._in_flight[self._client.publish(topic, payload, qos=1).mid] = self._last_sent = number

    def _send_heartbeat(self, state: str) -> None:
        status = {
            "version": 1,
            "state": state,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "alerts_waiting": max(0, len(self._spool) - len(self._acknowledged)),
            **self._courier.vitals(),
        }
        sent = self._client.publish(self._courier.status_topic, json.dumps(status), qos=1, retain=True)
        self._heartbeats[sent.mid], self._acknowledged = self._acknowledged, []
        self._last_heartbeat_s = time.monotonic()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        self._refusal = reason if reason.is_failure else None

    def _on_publish(self, _client: Any, _data: Any, message: int, reason: ReasonCode, _properties: Any) -> None:
        self._last_answer_s = time.monotonic()
        if message in self._heartbeats:
            self._spool.remove(self._heartbeats.pop(message))
            return
        number = self._in_flight.pop(message)
        if not reason.is_failure and reason.value != NO_SUBSCRIBERS:
            self._acknowledged.append(number)
            return
        if self._retry_at_s is None:
            self._retry_at_s = time.monotonic() + self._retry_delay_s
            self._retry_delay_s = min(2 * self._retry_delay_s, LAST_RETRY_S)
        self._courier.report(
            f"it refused an alert: {reason}. Let this user publish below the topic prefix"
            if reason.is_failure
            else f"nobody is listening. Subscribe to {self._courier.broker.prefix}/+/alerts/#"
        )


class Courier(threading.Thread):
    """Empties a spool into a broker, reconnecting for as long as it takes."""

    def __init__(
        self, broker: Broker, spool: Spool, status_topic: str, heartbeat_s: float, vitals: Callable[[], dict[str, Any]]
    ) -> None:
        super().__init__(name="alerts", daemon=True)
        self.broker, self.spool, self.status_topic = broker, spool, status_topic
        self.heartbeat_s, self.vitals = heartbeat_s, vitals
        self.stopping = threading.Event()
        self.trouble: str | None = None
        self._failures = 0

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                _Connection(self).serve()
            except ssl.SSLCertVerificationError as error:
                self.report(f"its certificate is not trusted: {error.verify_message.rstrip('.')}. Give its authority")
            except (OSError, SpoolError) as error:
                self.report(f"{getattr(error, 'strerror', None) or error}. Check its address, port and credentials")
            self.stopping.wait(RECONNECT_DELAYS_S[min(self._failures, len(RECONNECT_DELAYS_S) - 1)])
            self._failures += 1

    def connected(self) -> None:
        if self.trouble is not None:
            logger.info("The broker %s is reachable again.", self.broker)
        self.trouble, self._failures = None, 0

    def report(self, trouble: str) -> None:
        """Log a trouble once, however often it recurs."""
        if trouble != self.trouble:
            logger.warning(
                "Can't deliver to the broker %s: %s. Alerts wait in %s.", self.broker, trouble, self.spool.path
            )
        self.trouble = trouble
