"""What an operator can choose. Each field is a flag of `densio serve` and a DENSIO_* variable."""

import ipaddress
from pathlib import Path
from typing import Self

import platformdirs
from pydantic import Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DENSIO_", env_ignore_empty=True, frozen=True)

    host: str = Field("127.0.0.1", description="Address to bind; any but loopback needs a token")
    port: int = Field(8000, ge=0, le=65535, description="Port to bind; 0 takes a free one")
    data_dir: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("densio"),
        description="Folder for the data (default: your user data folder)",
    )
    token: SecretStr | None = Field(None, min_length=1, description="Token that reads and writes")
    read_token: SecretStr | None = Field(None, min_length=1, description="Token that only reads")
    fsync: bool = Field(False, description="Flush each commit to disk, to survive a power cut")
    snapshot_bytes: int = Field(2**26, ge=1, description="Least log growth between snapshots")
    max_streams: int = Field(50_000, ge=1, description="Most streams")
    max_body_bytes: int = Field(64 * 2**20, ge=1024, description="Largest body or socket message")
    max_sockets: int = Field(10_000, ge=1, description="Most open WebSockets")
    max_subscriptions: int = Field(100_000, ge=1, description="Most subscriptions, on all sockets")
    workers: int = Field(2, ge=1, description="Jobs that run at once")
    max_queued_jobs: int = Field(100, ge=0, description="Most jobs that wait for a worker")
    job_seconds: float = Field(1800, gt=0, description="How long a job may run")
    job_expiry_seconds: float = Field(86_400, gt=0, description="How long a finished job is kept")
    max_upload_bytes: int = Field(2**30 + 2**20, ge=1024, description="Largest uploaded file")

    @model_validator(mode="after")
    def _require_token(self) -> Self:
        if self.token is None and not is_loopback(self.host):
            raise ValueError(f"Other machines could reach {self.host!r}: set DENSIO_TOKEN")
        if self.read_token is not None and self.token in (None, self.read_token):
            raise ValueError("A read token needs a different DENSIO_TOKEN beside it")
        return self


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
