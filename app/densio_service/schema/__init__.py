"""Every reply of the API, declared once.

The server builds its replies from these types, OpenAPI is generated from them (see
`api.replies.returns`), and the client decodes into them, ignoring fields that a newer server adds.
The client imports this package, so it must not import pydantic, FastAPI or numba.
"""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import msgspec

Json = dict[str, Any]
"""A JSON object whose shape is not declared."""


@Mapping.register
class Row:
    """Lets a Struct be read as a mapping too, so that pandas makes columns of a list of them."""

    __slots__ = ()
    __struct_fields__: ClassVar[tuple[str, ...]]

    keys, items, values, get = Mapping.keys, Mapping.items, Mapping.values, Mapping.get

    def __getitem__(self, field: str) -> Any:
        if field not in self.__struct_fields__:
            raise KeyError(field)
        return getattr(self, field)

    def __iter__(self) -> Iterator[str]:
        return iter(self.__struct_fields__)

    def __len__(self) -> int:
        return len(self.__struct_fields__)


def doc(description: str) -> msgspec.Meta:
    """A field's description in OpenAPI: `count: Annotated[int, doc("Readings learned.")]`."""
    return msgspec.Meta(description=description)
