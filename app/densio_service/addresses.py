"""Where a server listens. It is apart from `settings`, which is slow for a client to import."""

import ipaddress

HOST = "127.0.0.1"
PORT = 8000


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
