"""Getting into NATS: passwords, tokens, .creds files and TLS, and what is said when that fails."""

import asyncio
import base64
import binascii
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import nkeys
import numpy as np
import pytest
import trustme

from densio_service.cluster.nats import connection
from densio_service.cluster.nats.broker import connect
from densio_service.errors import StartupError
from densio_service.settings import Settings
from tests.nats import Nats, free_ports, until
from tests.programs import program
from tests.server import DENSIO, Server, environment


def copies(url, **settings):
    """Store and read something, and tell how many copies NATS keeps."""

    async def use():
        async with connect(Settings(nats=url, **settings)) as broker:
            objects = await broker.ensure_objects("blobs")
            await objects.put("a", b"kept")
            assert await objects.get("a") == b"kept"
            return (await broker.js.stream_info(objects.stream)).config.num_replicas

    return asyncio.run(use())


def refusal(url, **settings):
    with pytest.raises(StartupError) as raised:
        copies(url, **settings)
    assert "s3cret" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("config", "secret"),
    [('user: ann, password: "s3cret@/,"', "ann:s3cret%40%2F%2C"), ("token: s3cret", "s3cret")],
)
def test_a_password_or_token_goes_in_the_url(tmp_path, config, secret):
    with Nats(tmp_path, 1, f"authorization {{ {config} }}") as nats:
        assert copies(nats.url.replace("//", f"//{secret}@")) == 1
        assert "PASSWORD@" in refusal(nats.url.replace("//", f"//{secret}x@"))
        assert "PASSWORD@" in refusal(nats.url)


class Signer:
    """A key of NATS's chain of trust, as its tool `nsc` would make one."""

    def __init__(self, role):
        seed = bytes([nkeys.PREFIX_BYTE_SEED | role >> 5, (role & 31) << 3]) + os.urandom(32)
        checksum = binascii.crc_hqx(seed, 0).to_bytes(2, "little")
        self.seed = base64.b32encode(seed + checksum).rstrip(b"=").decode()
        self.pair = nkeys.from_seed(bytearray(self.seed.encode()))
        self.name = self.pair.public_key.decode()

    def vouch_for(self, other, **claims):
        def encode(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

        header = {"typ": "JWT", "alg": "ed25519-nkey"}
        body = {"iss": self.name, "sub": other.name, "iat": 1, "nats": claims | {"version": 2}}
        signed = ".".join(encode(json.dumps(part).encode()) for part in (header, body))
        return f"{signed}.{encode(self.pair.sign(signed.encode()))}"


def test_a_creds_file(tmp_path):
    operator, user = Signer(nkeys.PREFIX_BYTE_OPERATOR), Signer(nkeys.PREFIX_BYTE_USER)
    system, account, unknown = (Signer(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(3))
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = unlimited | dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)
    accounts = {
        system.name: operator.vouch_for(system, type="account"),
        account.name: operator.vouch_for(account, type="account", limits=limits),
    }
    config = f"""
        operator: "{operator.vouch_for(operator, type="operator")}"
        system_account: {system.name}
        resolver: MEMORY
        resolver_preload: {json.dumps(accounts)}
    """
    for name, signer in ("good", account), ("bad", unknown):
        (tmp_path / name).write_text(
            f"-----BEGIN NATS USER JWT-----\n{signer.vouch_for(user, type='user', **unlimited)}\n"
            "------END NATS USER JWT------\n\n"
            f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n"
        )
    (tmp_path / "cut").write_text((tmp_path / "good").read_text().split("\n\n")[0])
    (tmp_path / "empty").touch()
    with Nats(tmp_path, 1, config) as nats:
        assert copies(nats.url, nats_credentials=tmp_path / "good") == 1
        assert "Authorization" in refusal(nats.url, nats_credentials=tmp_path / "bad")
        for name in "cut", "empty", "absent":
            assert "user's .creds file" in refusal(nats.url, nats_credentials=tmp_path / name)


def test_tls_both_ways(tmp_path):
    ours, other = trustme.CA(), trustme.CA()
    ca, cert, key = tmp_path / "ca.pem", tmp_path / "cert.pem", tmp_path / "key.pem"
    ours.cert_pem.write_to_path(ca)
    other.cert_pem.write_to_path(tmp_path / "other.pem")
    issued = ours.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(cert)
    issued.private_key_pem.write_to_path(key)
    own = {"nats_cert": cert, "nats_key": key}
    config = f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{ca}", verify: true }}'
    with Nats(tmp_path, 1, config) as nats:
        assert copies(nats.url, nats_ca=ca, **own) == 1
        assert "--nats-cert" in refusal(nats.url, nats_ca=ca)
        assert "--nats-ca" in refusal(nats.url, nats_ca=tmp_path / "other.pem", **own)
        assert "mismatch" in refusal(nats.url.replace("127.0.0.1", "localhost"), nats_ca=ca, **own)
        assert "--nats-ca cannot be read" in refusal(nats.url, nats_ca=key)
    with Nats(tmp_path, 1) as plain:
        assert "Turn on its TLS" in refusal(plain.url, nats_ca=ca)
        assert "Turn on its TLS" in refusal(plain.url.replace("nats:", "tls:"))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"jetstream": False}, "JetStream is off"),
        ({"config": "accounts { A { users: [{user: a}] } }, no_auth_user: a"}, "JetStream is off"),
        ({"config": "max_payload: 64KB"}, "max_payload"),
    ],
)
def test_a_server_that_cannot_serve_is_refused(tmp_path, options, remedy):
    with Nats(tmp_path, 1, **options) as nats:
        assert remedy in refusal(nats.url)


def test_the_permissions_in_the_manual_are_enough(tmp_path):
    rights = 'publish: ["densio.>", "_INBOX.>", "$JS.>"], subscribe: ["densio.>", "_INBOX.>"]'
    config = f"authorization {{ users: [{{user: a, password: b, permissions: {{{rights}}}}}] }}"
    with Nats(tmp_path, 1, config) as nats:
        with Server(tmp_path / "data", nats=nats.url.replace("//", "//a:b@")) as replica:
            replica.http.post("/v1/streams/s/observations", json={"values": [1, 2, 4]})
            job = replica.http.post("/v1/fits?wait=170", json={"stream": "s"}).json()
        assert (job["status"], replica.log.read_text()) == ("done", "")


def test_an_old_server_is_refused(tmp_path):
    old = program(Path(sys.prefix, "old-nats", "nats-server"))
    with Nats(tmp_path, 1, jetstream=False, binary=old) as nats:
        assert "2.9.10 can lose or double a write" in refusal(nats.url)


def test_an_absent_server_is_named(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    (port,) = free_ports(1)
    assert f"not answer at 127.0.0.1:{port}" in refusal(f"nats://a:s3cret@127.0.0.1:{port}")


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"nats": "nats://ann:s3cret/@127.0.0.1"}, "percent-encoded"),
        ({"nats": "ann:s3cret@127.0.0.1"}, "nats://HOST:PORT"),
        ({"nats": "nats://ann:s3cret@127.0.0.1", "shard": "2/2"}, "0 <= I < N"),
        ({"shard": "0/2"}, "give --nats too"),
    ],
)
def test_bad_settings_are_refused_without_showing_the_password(settings, remedy):
    ran = subprocess.run(
        [DENSIO, "serve"], env=environment(**settings), capture_output=True, text=True, timeout=60
    )
    assert (ran.returncode, remedy in ran.stderr, "s3cret" in ran.stderr) == (1, True, False)


def test_a_lone_leaf_node_keeps_one_copy(tmp_path):
    (port,) = free_ports(1)
    remote = f'leafnodes {{ remotes: [{{ url: "nats://127.0.0.1:{port}" }}] }}'
    with (
        Nats(tmp_path / "hub", 1, f"leafnodes {{ listen: 127.0.0.1:{port} }}", jetstream=False),
        Nats(tmp_path / "leaf", 1, remote, name="leaf") as leaf,
    ):
        until(lambda: leaf.nodes[0].report("/leafz")["leafnodes"])
        assert copies(leaf.url) == 1


def account(limits):
    users = "users: [{user: a}]"
    return f"accounts {{ A {{ jetstream {{ {limits} }}, {users} }} }}, no_auth_user: a"


@pytest.mark.parametrize(
    ("nodes", "limits", "size"),
    [(1, "", 2**30), (1, "disk_max_stream_bytes: 1MB", 2**20), (3, "max_file: 30MB", 2**20)],
)
def test_where_streams_must_have_a_size_they_get_a_part_of_the_account(
    tmp_path, nodes, limits, size
):
    async def config_of_a_stream(url):
        async with connect(Settings(nats=url)) as broker:
            objects = await broker.ensure_objects("blobs")
            return (await broker.js.stream_info(objects.stream)).config

    with Nats(tmp_path, nodes, account(f"max_bytes_required: true, {limits}")) as nats:
        config = asyncio.run(config_of_a_stream(nats.url))
    assert (config.max_bytes, config.discard, config.num_replicas) == (size, "new", nodes)


def test_a_replica_takes_more_than_its_bounded_log_holds(tmp_path):
    body, headers = np.arange(30_000.0).tobytes(), {"content-type": "application/octet-stream"}
    with (
        Nats(tmp_path, 1, account("max_bytes_required: true, max_file: 20MB")) as nats,
        Server(tmp_path / "data", nats=nats.url) as replica,
    ):
        for key in range(12):  # 2.9 MB, into a log of 2 MB
            keyed = headers | {"idempotency-key": str(key)}
            write = partial(replica.http.post, "/v1/streams/s/observations", headers=keyed)
            until(lambda write=write: write(content=body).is_success, 60)
        replica.restart(signal.SIGKILL)
        assert replica.http.get("/v1/streams/s").json()["count"] == 12 * 30_000


def test_history_is_trimmed_to_half_of_a_bounded_store(tmp_path):
    values = np.random.default_rng(0).normal(size=(5, 35_000))  # 1.2 MB, into a store of 2 MB
    headers = {"content-type": "application/octet-stream"}
    with (
        Nats(tmp_path, 1, account("max_bytes_required: true, max_file: 20MB")) as nats,
        Server(tmp_path / "data", nats=nats.url) as replica,
    ):

        def kept():
            return replica.http.get("/v1/streams/s").json()["history"]

        for part in values:
            replica.http.post("/v1/streams/s/observations", content=part.tobytes(), headers=headers)
            until(lambda: kept()["bytes"] > 6 * kept()["readings"], 60)
        until(lambda: 2**19 < kept()["bytes"] <= 2**20 and kept()["readings"] < values.size, 60)
        newest = replica.http.get("/v1/streams/s/observations?limit=35000").json()["values"]
        assert newest == values[-1].tolist()


def test_a_limit_of_the_account_is_named_at_once(tmp_path):
    async def make_two_streams(url):
        async with connect(Settings(nats=url)) as broker, asyncio.timeout(20):
            await broker.ensure_objects("first")
            await broker.ensure_objects("second")

    with (
        Nats(tmp_path, 1, account("max_streams: 1")) as nats,
        pytest.raises(StartupError, match=r"maximum number of streams.*Raise that limit"),
    ):
        asyncio.run(make_two_streams(nats.url))
