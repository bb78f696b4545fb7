"""What an operator can choose. Each field is a flag of `densio serve` and a DENSIO_* variable."""

import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from densio_service import limits
from densio_service.addresses import HOST, PORT, is_loopback
from densio_service.schema.events import Severity
from densio_service.timezones import UTC, Timezone


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DENSIO_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = Field(HOST, description="Address to bind; any but loopback needs a token")
    port: int = Field(PORT, ge=0, le=65535, description="Port to bind; 0 takes a free one")
    data_dir: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("densio"),
        description="Folder for the data (default: your user data folder)",
    )
    token: SecretStr | None = Field(None, min_length=1, description="Token that reads and writes")
    read_token: SecretStr | None = Field(None, min_length=1, description="Token that only reads")
    fsync: bool = Field(True, description="Flush to disk before answering, to survive a power cut")
    snapshot_bytes: int = Field(2**26, ge=1, description="Least log growth between snapshots")
    false_events: float = Field(
        1, ge=0, le=limits.FALSE_EVENTS, description="Per 100,000 steady readings; 0 for no events"
    )
    timezone: Timezone = Field(UTC, description="IANA zone of the streams that declare none")
    notify: Annotated[list[SecretStr], NoDecode] = Field(
        default_factory=list,
        max_length=limits.RECEIVERS,
        description="An Apprise URL that is told of incidents; it may be repeated",
    )
    notify_severity: Severity = Field("warning", description="The least severity that is notified")
    max_streams: int = Field(50_000, ge=1, description="Most streams")
    max_history_bytes: int = Field(2**33, ge=0, description="Disk space for all streams' history")
    max_body_bytes: int = Field(64 * 2**20, ge=1024, description="Largest body or socket message")
    max_buffered_bytes: int = Field(
        2**28, ge=0, description="Memory that large bodies and socket messages share"
    )
    stall_seconds: int = Field(
        30, ge=1, description="How long a client may keep the server waiting"
    )
    max_connections: int = Field(60_000, ge=1, description="Most open connections of any kind")
    max_sockets: int = Field(10_000, ge=1, description="Most open WebSockets")
    max_subscriptions: int = Field(100_000, ge=1, description="Most subscriptions, on all sockets")
    workers: int = Field(2, ge=1, description="Jobs that run at once")
    max_queued_jobs: int = Field(100, ge=0, description="Most jobs that wait for a worker")
    job_seconds: float = Field(1800, gt=0, description="How long a job may run")
    job_expiry_seconds: float = Field(86_400, gt=0, description="How long a finished job is kept")
    max_upload_bytes: int = Field(2**30 + 2**20, ge=1024, description="Largest uploaded file")
    max_spooled_bytes: int = Field(2**32, ge=0, description="Disk space that uploads share")
    nats: SecretStr | None = Field(None, description="NATS URLs, with commas, to join a cluster")
    nats_credentials: Path | None = Field(None, description="A NATS user's .creds file")
    nats_ca: Path | None = Field(None, description="The authority of NATS's TLS certificate")
    nats_cert: Path | None = Field(None, description="A TLS certificate to show to NATS")
    nats_key: Path | None = Field(None, description="The key of that certificate")
    nats_prefix: str = Field(
        "densio", pattern=r"^[A-Za-z0-9-]{1,32}$", description="Begins every name in NATS"
    )
    shard: str = Field("0/1", description="I/N: hold part I, from 0, of N parts of the streams")

    @property
    def nats_urls(self) -> list[str]:
        """They may hold passwords."""
        return _urls(self.nats) if self.nats else []

    @property
    def shard_pair(self) -> tuple[int, int]:
        index, count = self.shard.split("/")
        return int(index), int(count)

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        """Kubernetes and Docker set DENSIO_PORT=tcp://HOST:PORT for a service named densio.

        Their other variables, such as DENSIO_SERVICE_HOST and DENSIO_NATS_PORT, name no setting.
        """
        if isinstance(port, str) and port.startswith(("tcp://", "udp://", "sctp://")):
            raise PydanticUseDefault
        return port

    @field_validator("notify", mode="before")
    @classmethod
    def _split_at_spaces(cls, urls: object) -> object:
        """The variable's URLs have spaces between them, since a URL may hold commas."""
        return urls.split() if isinstance(urls, str) else urls

    @field_validator("nats")
    @classmethod
    def _check_urls(cls, urls: SecretStr | None) -> SecretStr | None:
        if urls is not None and not all(map(_is_nats_url, _urls(urls))):
            raise ValueError(
                "Give nats://HOST:PORT or tls://HOST:PORT, several with commas between."
                " USER:PASSWORD@ or TOKEN@ may precede HOST, with any signs percent-encoded"
            )
        return urls

    @field_validator("shard")
    @classmethod
    def _check_shard(cls, shard: str) -> str:
        match = re.fullmatch(r"([0-9]{1,2})/([0-9]{1,2})", shard)
        if not (match and int(match[1]) < int(match[2]) <= limits.SHARDS):
            raise ValueError(f"Give I/N with 0 <= I < N <= {limits.SHARDS}, such as 0/2")
        return shard

    @model_validator(mode="after")
    def _require_nats(self) -> Self:
        for name in sorted(self.model_fields_set):
            if self.nats is None and name.startswith(("nats_", "shard")):
                raise ValueError(f"--{name.replace('_', '-')} is for a cluster: give --nats too")
        if self.nats_key and not self.nats_cert:
            raise ValueError("--nats-key needs --nats-cert beside it")
        return self

    @model_validator(mode="after")
    def _require_token(self) -> Self:
        if self.token is None and not is_loopback(self.host):
            raise ValueError(f"Other machines could reach {self.host!r}: set DENSIO_TOKEN")
        if self.read_token is not None and self.token in (None, self.read_token):
            raise ValueError("A read token needs a different DENSIO_TOKEN beside it")
        return self


def _urls(secret: SecretStr) -> list[str]:
    return [url.strip() for url in secret.get_secret_value().split(",")]


def _is_nats_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        only_address = url.removesuffix("/") == f"{parts.scheme}://{parts.netloc}"
        return (
            parts.scheme in ("nats", "tls")
            and only_address
            and bool(parts.hostname)
            and parts.port != 0
        )
    except ValueError:  # Its text could quote a password.
        return False
