import logging
import socket
import time
from email.utils import formatdate

import pytest

import stereo
from detection.alerts import Webhook

SECRET = "s3cr3t-t0ken"


def test_alerts_are_posted_in_order_with_their_ids(endpoint, connect, alert):
    server = endpoint()
    with connect(f"{server.url}/hooks/Süd 1?plant=3") as alerts:
        for name in ("a", "b\r\nX-Other: 1"):
            alerts.send(alert(name, asset="Süd"))
    first, second = server.requests
    assert (first.path, first.headers["Content-Type"]) == ("/hooks/S%C3%BCd%201?plant=3", "application/json")
    assert [first.alert[key] for key in ("version", "station", "asset")] == [2, "line 1", "Süd"]
    assert (first.headers["Idempotency-Key"], first.headers["Authorization"]) == ("a", None)
    assert (second.headers["X-Other"], alerts.waiting) == (None, 0)


@pytest.mark.parametrize("outage", [503, 500, None])
def test_an_outage_loses_nothing_and_repeats_carry_the_same_id(endpoint, connect, alert, outage):
    answers = iter([outage, outage])
    server = endpoint(lambda _: next(answers, 204))
    with connect(server.url) as alerts:
        alerts.send(alert(1))
        alerts.send(alert(2))
        assert alerts.flush(30)
    assert [request.headers["Idempotency-Key"] for request in server.requests] == ["1", "1", "1", "2"]


def test_the_next_run_sends_what_an_unreachable_server_missed(servers, endpoint, connect, alert, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        alerts = connect(f"http://127.0.0.1:{closed.getsockname()[1]}")
        alerts.send(alert(1))
        servers.wait_until(lambda: "Check its address and port" in caplog.text)
        alerts.close(patience_s=0)
    server = endpoint()
    connect(server.url).close(30)
    assert server.taken() == ["1"]


@pytest.mark.parametrize("status", [400, 403, 413, 500, None])
def test_a_refused_alert_is_kept_and_blocks_no_other(servers, endpoint, connect, alert, caplog, status):
    refused = {"1"}
    server = endpoint(lambda alert: status if alert["id"] in refused else 204)
    with connect(server.url) as alerts:
        for number in range(3):
            alerts.send(alert(number))
        servers.wait_until(lambda: server.taken() == ["0", "2"] and alerts.waiting == 1)
        assert "Can't deliver to the webhook" in caplog.text
        refused.clear()
        assert alerts.flush(30)
    assert server.taken() == ["0", "2", "1"]


def test_an_alert_too_large_for_the_server_is_shortened(endpoint, connect, alert, caplog):
    server = endpoint(lambda alert: 413 if len(str(alert)) > 1000 else 204)
    with connect(server.url) as alerts:
        alerts.send(alert(1, "Dark. " * 900))
    assert (server.taken(), server.requests[-1].alert["shortened"]) == (["1"], True)
    assert "Alert 1 is too large" in caplog.text


@pytest.mark.parametrize(
    ("status", "retry_after", "least_s"),
    [(429, lambda: "1", 1), (503, lambda: formatdate(time.time() + 2, usegmt=True), 0.9), (429, lambda: "soon", 0.2)],
)
def test_retry_after_is_honoured(endpoint, connect, alert, status, retry_after, least_s):
    server = endpoint(lambda _: 204 if server.requests else (status, {"Retry-After": retry_after()}))
    with connect(server.url) as alerts:
        alerts.send(alert(1))
        alerts.send(alert(2))
        assert alerts.flush(30)
    assert server.requests[1].s - server.requests[0].s >= least_s


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_neither_followed_nor_taken_for_delivery(servers, endpoint, connect, alert, caplog, status):
    elsewhere = endpoint()
    alerts = connect(endpoint(lambda _: (status, {"Location": elsewhere.url})).url)
    alerts.send(alert(1))
    servers.wait_until(lambda: "Redirects are not followed" in caplog.text)
    alerts.close(patience_s=0)
    assert (alerts.waiting, elsewhere.requests) == (1, [])


@pytest.mark.parametrize("source", ["environment", "utf-8-sig", "utf-16"])
def test_the_token_goes_over_tls_and_is_never_logged_or_stored(
    endpoint, authority, connect, alert, source, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    folder, token_file = authority("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"), None
    if source == "environment":
        monkeypatch.setenv("RIGSIGHT_WEBHOOK_TOKEN", SECRET)
    else:
        (token_file := tmp_path / "token").write_text(f"{SECRET} \r\n", source)
    server = endpoint(lambda _: 204 if server.requests else 401, folder)
    webhook = Webhook.from_url(f"{server.url}/{SECRET}", ca_file=folder / "ca.pem", token_file=token_file)
    with connect(webhook) as alerts:
        alerts.send(alert(1))
        assert alerts.flush(30)
    assert server.requests[-1].headers["Authorization"] == f"Bearer {SECRET}"
    assert "401 Unauthorized. Check the token" in caplog.text
    assert SECRET not in caplog.text + repr(webhook) + (tmp_path / "spool.sqlite").read_text("latin-1")


def test_an_untrusted_server_gets_nothing(servers, endpoint, authority, connect, alert, caplog):
    server = endpoint(certificates=authority("basicConstraints=critical,CA:TRUE"))
    alerts = connect(server.url)
    alerts.send(alert(1))
    servers.wait_until(lambda: "certificate is not trusted" in caplog.text)
    alerts.close(patience_s=0)
    assert server.requests == []


def test_a_proxy_never_sees_a_plain_request(endpoint, connect, alert, monkeypatch):
    proxy, server = endpoint(), endpoint()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    with connect(server.url) as alerts:
        alerts.send(alert(1))
    assert (server.taken(), proxy.requests) == (["1"], [])


@pytest.mark.parametrize(
    ("url", "token", "message"),
    [
        (f"https://rig:{SECRET}@localhost", "", "Keep credentials out"),
        ("http://hooks.invalid", SECRET, "in the clear"),
        (f"http://hooks.invalid/in?api_key={SECRET}", "", "in the clear"),
        ("https://localhost", f"{SECRET}\nX-Other: 1", "can't send"),
        (f"localhost/{SECRET}", "", "Give the webhook as"),
        (f"https://localhost:{SECRET}", "", "Give the webhook as"),
    ],
)
def test_an_unsafe_or_malformed_setting_is_refused_before_connecting(url, token, message, monkeypatch):
    monkeypatch.setenv("RIGSIGHT_WEBHOOK_TOKEN", token)
    with pytest.raises(stereo.InputError, match=message) as caught:
        Webhook.from_url(url)
    assert SECRET not in str(caught.value)
