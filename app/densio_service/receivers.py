"""Where notices go: the URLs of `--notify`, reached through Apprise.

A URL holds secrets, so a receiver is named by its position and its scheme, and nothing that Apprise
or its HTTP library logs is let through.
"""

import hashlib
import logging
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple
from urllib.parse import unquote

from pydantic import SecretStr

from densio_service.errors import StartupError

REPLY_SECONDS = 30.0
"""Apprise's own 4 s would have a slow receiver get its first message again and again."""

URL_PARTS = re.compile(r"[^:/@?&=,#]{3,}")

MENTION = re.compile(r"@(?=(?:all|channel|everyone|here)\b|[!&]?\d+>)")
"""In a stream's name it would ping a chat's members, unless a zero-width space breaks it."""

Tone = Literal["info", "warning", "failure", "success"]


class Message(NamedTuple):
    title: str
    body: str
    tone: Tone
    """Apprise's `type`, which a service turns into a colour or a priority."""


class Receiver:
    def __init__(self, position: int, secret: SecretStr) -> None:
        import apprise  # Slow, and most servers notify nobody.

        for library in "apprise", "urllib3":
            logger = logging.getLogger(library)
            logger.handlers, logger.propagate = [logging.NullHandler()], False
        url = secret.get_secret_value()
        # It is to send on the calling thread, within its sockets' timeouts.
        asset = apprise.AppriseAsset(
            app_id="Densio",
            app_desc="Densio",
            image_url_mask="",
            async_mode=False,
            service_timeout=0,
        )
        if (service := apprise.Apprise.instantiate(url, asset)) is None:
            raise StartupError(
                f"--notify: URL {position} is not one that Apprise can use. A webhook is like"
                " json://HOST/PATH, or jsons:// for TLS."
            )
        if "rto=" not in url:
            service.socket_read_timeout = REPLY_SECONDS
        if "overflow=" not in url:  # A message that is refused as too long would block all others.
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        scheme, _, rest = url.partition("://")
        self._apprise = apprise.Apprise(service, asset)
        self._secrets = {*URL_PARTS.findall(rest), *URL_PARTS.findall(unquote(rest))}
        self.name = f"{position} ({scheme})"
        self.key = hashlib.sha256(url.encode()).hexdigest()[:8]  # too short to tell the URL by
        self.max_characters: int = service.body_maxlen
        # A pager in this mode raises an alert for each title, and resolves it on a success.
        self.resolves: bool = getattr(service, "action", None) == "map"

    def send(self, message: Message) -> str | None:
        """It blocks. Returns why it failed, if it did."""
        title, body = (MENTION.sub("@\N{ZERO WIDTH SPACE}", text) for text in message[:2])
        try:
            with self._apprise.notify(body, title, message.tone, "text") as result:
                if result:
                    return None
                cause = next((entry.message for entry in result.logs()), "It gave no cause.")
        except Exception as error:  # Its text and traceback may quote the URL.
            cause = f"Apprise raised {type(error).__name__}."
        for secret in sorted(self._secrets, key=len, reverse=True):
            cause = re.sub(re.escape(secret), "***", cause, flags=re.IGNORECASE)
        return cause


def receivers_of(urls: Sequence[SecretStr]) -> list[Receiver]:
    """Raises StartupError for a URL that cannot be used."""
    return [Receiver(position, url) for position, url in enumerate(dict.fromkeys(urls), start=1)]
