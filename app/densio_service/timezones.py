"""The name of a time zone, as a field of a setting or a declaration."""

import functools
import zoneinfo
from typing import Annotated

from pydantic import AfterValidator

UTC = "UTC"

_names = functools.cache(zoneinfo.available_timezones)


def checked_timezone(name: str) -> str:
    # "localtime" is a file on some machines, and would fold one log to different states.
    if name != UTC and (name not in _names() or name == "localtime"):
        raise ValueError(f"There is no time zone {name[:50]!r}. Give one such as Europe/Berlin")
    return name


Timezone = Annotated[str, AfterValidator(checked_timezone)]
