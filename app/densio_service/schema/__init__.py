"""Every reply of the API, declared once.

The server builds its replies from these types, OpenAPI is generated from them (see
`api.replies.returns`), and the client decodes into them, ignoring fields that a newer server adds.
The client imports this package, so it must not import pydantic, FastAPI or numba.
"""

from typing import Any

import msgspec

Json = dict[str, Any]
"""A JSON object whose shape is not declared."""


def doc(description: str) -> msgspec.Meta:
    """A field's description in OpenAPI: `count: Annotated[int, doc("Readings learned.")]`."""
    return msgspec.Meta(description=description)
