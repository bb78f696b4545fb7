"""An asset's address: its name where those of streams go, in the log, snapshots and shards."""

MARK = "\t"
"""No stream's name has it, since those are printable."""


def address_of(name: str) -> str:
    return MARK + name


def is_asset(address: str) -> bool:
    return address.startswith(MARK)


def name_of(address: str) -> str:
    """That of an asset or of a stream."""
    return address.removeprefix(MARK)
