"""Who may read and who may write."""

import base64
import enum
import hmac
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import parse_qs, urlsplit

from densio_service.addresses import is_loopback
from densio_service.errors import Problem
from densio_service.settings import Settings


class Role(enum.IntEnum):
    ANONYMOUS = 0
    READER = 1
    WRITER = 2

    def require(self, needed: "Role") -> None:
        if self >= needed:
            return
        if self is Role.ANONYMOUS:
            raise Problem(401, "A valid token is needed. Send it as `Authorization: Bearer TOKEN`.")
        raise Problem(403, "This token can only read.")


class Access:
    def __init__(self, settings: Settings) -> None:
        tokens = (settings.token, Role.WRITER), (settings.read_token, Role.READER)
        self._tokens = [
            (token.get_secret_value().encode(), role) for token, role in tokens if token
        ]

    def role(self, headers: Mapping[bytes, bytes], v1_query: bytes | None = None) -> Role:
        """The sender's role. Raises a Problem if a foreign web page could be the sender.

        `v1_query` is given on InfluxDB's v1 routes, whose clients have more ways to send a token.
        """
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            raise Problem(403, "Pages from another origin may not use this server.")
        if self._tokens:
            token = _token_in(headers.get(b"authorization", b""))
            if v1_query is None:
                return self.role_of(token)
            return max(map(self.role_of, [token, *_v1_passwords(token, v1_query)]))
        # A page can point its own domain at 127.0.0.1, but cannot change the Host it sends.
        if not _names_loopback(host):
            raise Problem(403, "Without DENSIO_TOKEN, the Host must be localhost or 127.0.0.1.")
        return Role.WRITER

    def role_of(self, offered: bytes) -> Role:
        for token, role in self._tokens:
            if hmac.compare_digest(offered, token):
                return role
        return Role.ANONYMOUS


def _token_in(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() in (b"bearer", b"token"):
        return credentials.strip()
    if scheme.lower() != b"basic":
        return b""
    try:
        user, _, password = base64.b64decode(credentials).partition(b":")
    except ValueError:
        return b""
    return password or user


def _v1_passwords(token: bytes, query: bytes) -> list[bytes]:
    """Those of `Authorization: Token USER:PASSWORD` and of `?u=USER&p=PASSWORD`."""
    options = parse_qs(query.decode("latin-1"), encoding="latin-1")
    return [token.partition(b":")[2], options.get("p", [""])[0].encode("latin-1")]


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host.decode()}").hostname or "")
    except ValueError:
        return False
