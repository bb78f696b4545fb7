"""The connection to NATS: it fails at the start with a remedy, and afterwards never gives up."""

import asyncio
import logging
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import nkeys
from nats import errors
from nats.aio.client import Client

from densio_service.errors import StartupError
from densio_service.settings import Settings

CONNECT_SECONDS = 10
CLOSE_SECONDS = 2
MISSED_PINGS = 3
"""One is sent each second. When this many have had no answer, another node is tried."""

CREDENTIALS = re.compile(
    rb"BEGIN NATS USER JWT.*BEGIN USER NKEY SEED-*\n(?P<seed>\w+)\n", re.DOTALL
)

logger = logging.getLogger(__name__)


class Connection(Client):
    """nats-py's client, changed in the two places where it would stop reconnecting."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._is_open = False
        # The nodes' addresses, without passwords
        self._where = ", ".join(urlsplit(url).netloc.split("@")[-1] for url in settings.nats_urls)
        self._fault = ""  # the latest, so that its repeats are not logged

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        """It closes even if the node takes no more bytes."""
        tls = _tls_context(self._settings)
        if self._settings.nats_credentials:
            _check_credentials(self._settings.nats_credentials)
        try:
            await self._open(tls)
            yield self
        finally:
            self._is_open = False
            with suppress(OSError, StartupError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await self.close()
            self._abort()

    async def _open(self, tls: ssl.SSLContext | None) -> None:
        settings = self._settings
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await self.connect(
                    settings.nats_urls,
                    **_login(settings.nats_urls),
                    name=settings.nats_prefix,
                    user_credentials=settings.nats_credentials,
                    tls=tls,
                    error_cb=self._on_error,
                    disconnected_cb=self._on_loss,
                    reconnected_cb=self._on_return,
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=0.25,  # type: ignore[arg-type]
                    ping_interval=1,
                    max_outstanding_pings=MISSED_PINGS,
                    pending_size=2**26,
                    flush_timeout=MISSED_PINGS,
                )
        except TimeoutError:
            raise StartupError(
                f"NATS does not answer at {self._where} ({self._fault or 'timeout'})."
                " Start it, or correct --nats."
            ) from None
        self._is_open = True

    async def _process_op_err(self, e: Exception) -> None:
        # The base class first waits for unsent bytes to leave, which a paused node never allows.
        if self.is_connected:
            self._abort()
        await super()._process_op_err(e)

    async def _process_err(self, err_msg: str) -> None:
        # The base class closes for good on most complaints of the server.
        if "permissions violation" in err_msg:
            await super()._process_err(err_msg)
        else:
            await self._on_error(errors.Error(err_msg))
            await self._process_op_err(errors.Error(err_msg))

    def _abort(self) -> None:
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()

    async def _on_error(self, error: Exception) -> None:
        """At the start, give up on what has a remedy. Later, log all but failures to reconnect."""
        fault = str(error).removeprefix("nats: ") or type(error).__name__
        if not self._is_open:
            if remedy := _remedy(error):
                raise StartupError(f"NATS at {self._where} cannot be used ({fault}). {remedy}")
        elif fault != self._fault and (_remedy(error) or not isinstance(error, OSError)):
            logger.warning("NATS: %s", fault)
        self._fault = fault

    async def _on_loss(self) -> None:
        if self._is_open:
            logger.warning("Lost the connection to NATS. Trying %s.", self._where)

    async def _on_return(self) -> None:
        logger.warning("Connected to NATS again.")


def _check_credentials(path: Path) -> None:
    """nats-py would loop for ever on a file without a JWT, and retry one with a bad seed."""
    try:
        if not (match := CREDENTIALS.search(path.read_bytes())):
            raise ValueError("it lacks a JWT or a seed")
        nkeys.from_seed(bytearray(match["seed"]))
    except (OSError, ValueError, nkeys.NkeysError) as error:
        raise StartupError(
            f"--nats-credentials: {path} cannot be used ({error}). Give a user's .creds file."
        ) from None


def _remedy(error: Exception) -> str | None:
    """What the operator must do, if this is an error that trying again does not cure."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return "Give the authority that signed its certificate as --nats-ca, and use a name in it."
    if isinstance(error, ssl.SSLError):
        return "If it verifies its clients, give a --nats-cert and --nats-key that it trusts."
    if isinstance(error, errors.SecureConnWantedError):
        return "Turn on its TLS, or leave out tls://, --nats-ca and --nats-cert."
    if "authorization violation" in str(error).lower():
        return "Put the right USER:PASSWORD@ or TOKEN@ in DENSIO_NATS, or give --nats-credentials."
    if "permissions violation" in str(error).lower():
        return "Allow its user the subjects $JS.>, _INBOX.> and those under --nats-prefix."
    return None


def _login(urls: list[str]) -> dict[str, Any]:
    """The password or token of the first URL that has one, which nats-py would not unquote."""
    for url in map(urlsplit, urls):
        if url.username and url.password is not None:
            return {"user": unquote(url.username), "password": unquote(url.password)}
        if url.username:
            return {"token": unquote(url.username)}
    return {}


def _tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.nats_ca or settings.nats_cert):
        return None
    flags = "--nats-ca"
    try:
        context = ssl.create_default_context(cafile=settings.nats_ca)
        if settings.nats_cert:
            flags = "--nats-cert and --nats-key"
            context.load_cert_chain(settings.nats_cert, settings.nats_key, password="")
    except OSError as error:
        raise StartupError(f"{flags} cannot be read ({error}). Give plain PEM files.") from None
    return context
