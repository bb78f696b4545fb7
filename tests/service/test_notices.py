"""Notices, sent to a webhook on loopback."""

import asyncio
import math
import signal

import pytest
from pydantic import SecretStr

from densio_service import Client, limits
from densio_service.cli import main
from densio_service.core.commands import Delete, Point
from densio_service.receivers import Message, Receiver
from densio_service.runtime.notifier import LEASE_SECONDS, Notifier, forget_absent
from tests.nats import until
from tests.receiver import SECRETS
from tests.replicas import Replicas
from tests.runtime import noise, with_runtime

CALM = noise(200, 20)


def changes(webhook):
    return [(body["title"], body["message"].split(",")[0]) for body in webhook.taken]


async def notifier_of(runtime, webhook, least="warning"):
    receiver = Receiver(1, SecretStr(webhook.url))
    notifier = Notifier(runtime.local, runtime.committer, receiver, least, runtime.uptime)
    await runtime.committer.set_default("", {"limits": [None, 80]})
    await notifier.register()
    return notifier


async def run(runtime, seconds, *notifiers):
    for _ in range(seconds):
        await runtime.source.publisher.publish()
        await asyncio.gather(*(notifier.send_what_is_due() for notifier in notifiers))
        runtime.seconds += 1


async def upset(runtime, numbers):
    await runtime.committer.submit([Point(f"hall/{n}", 99.0, math.nan) for n in numbers])


@with_runtime
async def test_each_change_goes_once_and_in_order_through_an_outage(runtime, webhook, caplog):
    rivals = [await notifier_of(runtime, webhook) for _ in range(2)]
    webhook.status = 503
    for values in noise(900, 20), [60], [99], CALM:
        await runtime.write(values)
        await run(runtime, 20, *rivals)
    assert (rivals[0].waiting, webhook.taken) == (3, [])
    assert 3 < len(webhook.arrived) < 12
    webhook.status = 200
    await run(runtime, 30, *rivals)
    assert changes(webhook) == [("s: incident 1", c) for c in ("Opened", "Escalated", "Closed")]
    assert [body["type"] for body in webhook.taken[1:]] == ["failure", "success"]
    assert "Notices wait for receiver 1 (json)" in caplog.text
    assert runtime.local.state.notices.snapshot().queue == []


@with_runtime
async def test_only_the_least_severity_and_above_is_sent(runtime, webhook):
    notifier = await notifier_of(runtime, webhook, "critical")
    for _ in range(20):
        await runtime.write([1.0], name="stops" if runtime.seconds < 10 else "other")
        await runtime.watchdog.check()
        await run(runtime, 1, notifier)
    await upset(runtime, [0])
    await run(runtime, 3, notifier)
    assert (changes(webhook), notifier.waiting) == ([("hall/0: incident 2", "Opened")], 0)


@pytest.mark.parametrize(("seconds", "most"), [(1, 1), (50, 6), (500, 18)])
@with_runtime
async def test_a_storm_is_a_few_messages_that_count_it_all(runtime, webhook, seconds, most):
    rivals = [await notifier_of(runtime, webhook) for _ in range(2)]
    for second in range(seconds):
        await upset(runtime, range(second, 1000, seconds))
        await run(runtime, 1, *rivals[:: (-1) ** second])
    await run(runtime, 63, *rivals)
    counts = [int(body["title"].split()[-2].replace(",", "")) for body in webhook.taken]
    assert sum(counts) == 1000
    assert len(counts) <= most


@with_runtime
async def test_notices_beyond_the_limit_are_counted_and_a_digest_fits(
    runtime, webhook, monkeypatch
):
    monkeypatch.setattr(limits, "NOTICES", 10)
    runtime.local.begin(0, None)
    notifier = await notifier_of(runtime, webhook)
    notifier.receiver.max_characters = 300
    await upset(runtime, range(10, 40))
    await run(runtime, 2, notifier)
    ((*lines, footer),) = [body["message"].splitlines() for body in webhook.taken]
    assert [line.split(":")[0] for line in lines] == ["hall/30", "hall/31"]
    assert footer.startswith("And 28 more")


@with_runtime
async def test_a_pager_that_resolves_alerts_gets_each_notice_alone(runtime, webhook, monkeypatch):
    urls = "pagerduty://key@key?action=map", "pagerduty://key@key", webhook.url
    assert [Receiver(1, SecretStr(url)).resolves for url in urls] == [True, False, False]
    monkeypatch.setattr(limits, "NOTICES", 14)
    runtime.local.begin(0, None)
    notifier = await notifier_of(runtime, webhook)
    notifier.receiver.resolves = True
    await upset(runtime, range(8))
    await runtime.source.publisher.publish()
    await runtime.committer.submit([Delete(f"hall/{n}") for n in range(8)])
    await run(runtime, 2, notifier)
    lost, *told = changes(webhook)
    titles = [f"hall/{n}: incident {n + 1}" for n in range(8)]
    assert (lost[1], notifier.waiting) == ("And 2 more: see `densio incidents`.", 0)
    assert told[:6] == [(title, "Opened") for title in titles[2:]]
    assert sorted(told[6:]) == [(title, "Closed") for title in titles]


@with_runtime
async def test_notices_stop_piling_up_for_a_url_that_was_removed(runtime, webhook, monkeypatch):
    monkeypatch.setattr("densio_service.runtime.notifier.ABSENT_SECONDS", 0)
    receiver, notices = (await notifier_of(runtime, webhook)).receiver, runtime.local.state.notices
    for number, (own, kept) in enumerate([([receiver], 1), ([], 0), ([], 0)]):
        await upset(runtime, [number])
        await run(runtime, 1)
        await forget_absent(runtime.local, runtime.committer, own)
        assert len(notices.snapshot().queue) == kept


def test_a_stalled_receiver_delays_no_write_and_a_kill_loses_no_notice(start, webhook):
    server = start(notify=f"{webhook.url} json://{webhook.address}/second")
    webhook.status = 500
    webhook.gate.clear()
    with Client(server.url, timeout=20, retry_seconds=0) as client:
        client.declare("s", limits=[None, 80])
        client.write("s", 99)
        until(lambda: len(webhook.arrived) == 2)
        client.write("s", CALM)
    server.restart(signal.SIGKILL)
    webhook.gate.set()
    until(lambda: server.log.read_text().count("Notices wait") == 2)
    webhook.status = 200
    until(lambda: len(webhook.taken) == 4)
    assert changes(webhook)[0][1] == "Opened"
    assert sorted(change for _, change in changes(webhook)) == ["Closed"] * 2 + ["Opened"] * 2
    shown = server.log.read_text() + server.http.get("/metrics").text
    assert not [secret for secret in SECRETS if secret in shown]


def test_a_cluster_sends_each_notice_once_and_agrees_on_incidents(shared_nats, tmp_path, webhook):
    with Replicas(shared_nats, tmp_path, notify=webhook.url) as replicas:
        servers = replicas.start("0/2", "0/2", "1/2")
        with Client(servers[0].url) as client:
            client.set_defaults("", limits=[None, 80])
            for values, count in ([99.0], 2), (CALM, 4):
                client.write_many({"a": values, "d": values})
                until(lambda: len(webhook.taken) >= count)  # noqa: B023
        for server in servers:
            until(lambda: 'waiting{receiver="1 (json)"} 0' in server.http.get("/metrics").text)  # noqa: B023
        first, *others = [server.http.get("/v1/incidents").json() for server in servers]
    assert (first["total"], others) == (2, [first, first])
    assert [change for _, change in changes(webhook)] == ["Opened"] * 2 + ["Closed"] * 2


@with_runtime
async def test_another_replica_takes_over_from_one_that_died_while_sending(runtime, webhook):
    dying, standby = [await notifier_of(runtime, webhook) for _ in range(2)]
    webhook.gate.clear()
    await upset(runtime, [0])
    sending = asyncio.create_task(run(runtime, 2, dying))
    await asyncio.to_thread(until, lambda: webhook.arrived)
    sending.cancel()
    webhook.gate.set()
    await run(runtime, int(LEASE_SECONDS), standby)
    assert len(webhook.arrived) == 1
    await run(runtime, 2, standby)
    assert (len(webhook.arrived), standby.waiting) == (2, 0)


def test_the_set_up_can_be_tried_and_no_failure_shows_a_secret(webhook, capsys, monkeypatch):
    monkeypatch.setenv("DENSIO_NOTIFY", webhook.url)
    assert (main(["notify", "--test"]), len(webhook.taken)) == (0, 1)
    webhook.status = 403
    assert main(["notify", "--test", "--notify", webhook.url]) == 3
    assert main(["notify", "--test", "--notify", webhook.url.replace("json", "jsn")]) == 1
    assert main(["notify"]) == 2
    printed = "".join(capsys.readouterr())
    assert ("403" in printed, "URL 1 is not one" in printed) == (True, True)
    assert not [secret for secret in SECRETS if secret in printed]


def test_a_streams_name_stays_text_and_a_message_is_cut_to_fit(webhook):
    receiver = Receiver(1, SecretStr(f"{webhook.url}&format=html"))
    assert receiver.send(Message("@everyone", "<b>bold</b>" + "x" * 40_000, "info")) is None
    (body,) = webhook.taken
    assert body["message"].startswith("&lt;b&gt;bold")
    assert (body["title"], len(body["message"]) <= 2**15) == ("@\u200beveryone", True)
