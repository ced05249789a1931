"""The spool, and its sharing between sinks."""

import hashlib
import shutil
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
import typer

import stereo
from detection.alerts import Alerts, SpoolError
from detection.alerts.spool import Spool


def test_a_full_spool_refuses_and_keeps_what_it_has(tmp_path):
    spool, stored = Spool(tmp_path / "spool.sqlite", "mqtt", limit_bytes=2**16), 0
    with pytest.raises(SpoolError, match="reached its limit"):
        while True:
            spool.put(str(stored), bytes(1000))
            stored += 1
    assert 30 < len(spool) == stored < 66
    spool.remove(spool.waiting(0, 20))
    spool.put("new", bytes(1000))


def test_a_version_1_spool_is_found_in_its_default_place_and_delivered(servers, broker, room, tmp_path, monkeypatch):
    monkeypatch.setattr(typer, "get_app_dir", lambda *_, **__: tmp_path)
    name = hashlib.sha256(f"127.0.0.1:{broker.port}/rigsight/line%201".encode()).hexdigest()[:16]
    shutil.copy(Path(__file__).parent / "spool-v1.sqlite", tmp_path / f"alerts-{name}.sqlite")
    Alerts(broker.url, station="line 1").close(30)
    servers.wait_until(lambda: room.alerts)
    received = dict(room.messages)["rigsight/line%201/alerts/cabinet%2012/not-inspected"]
    assert (received["version"], received["id"]) == (1, "1")


def test_another_file_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    with closing(sqlite3.connect(tmp_path / "other.sqlite")) as other:
        other.executescript("CREATE TABLE parts (name); PRAGMA user_version = 1")
    for file, error in [(tmp_path / "notes.txt", SpoolError), (tmp_path / "other.sqlite", stereo.InputError)]:
        before = file.read_bytes()
        with pytest.raises(error, match="hoose another file"):
            Spool(file, "mqtt")
        assert file.read_bytes() == before


def test_a_broker_and_a_webhook_share_a_spool_and_wait_apart(servers, broker, room, endpoint, connect, alert):
    answer = [503]
    server = endpoint(lambda _: answer[0])
    with connect([broker.url, server.url]) as alerts:
        alerts.send(alert(1))
        servers.wait_until(lambda: room.alerts and alerts.waiting == 1)
        answer[0] = 204
        assert alerts.flush(30)
    assert server.taken() == [one["id"] for one in room.alerts] == ["1"]


def test_a_sink_of_ones_own_may_raise_anything(connect, alert, caplog):
    class Pager:
        kind, address, batch_size = "pager", "on call", 10

        def open(self, station):
            return nullcontext(self.deliver)

        def deliver(self, messages):
            offered.extend(message.id for message in messages)
            if messages and len(offered) == 1:
                raise KeyError("on leave")
            return [None] * len(messages)

    offered = []
    with connect(Pager()) as alerts:
        alerts.send(alert(1))
        assert alerts.flush(30)
    assert offered == ["1", "1"]
    assert "on leave" in caplog.text
