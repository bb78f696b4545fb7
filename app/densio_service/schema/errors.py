"""What a refused request is answered."""

from typing import Annotated

from msgspec import Struct

from densio_service.schema import doc


class ProblemDetails(Struct):
    """An error (RFC 9457). Some errors add fields, such as a write's outcomes."""

    type: str
    title: str
    status: int
    detail: Annotated[str, doc("The cause and the remedy.")]
