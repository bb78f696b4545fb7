"""The base of every set of options that a client gives, in a query string or in JSON."""

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _split(given: object) -> object:
    """`x=1,2` and `x=1&x=2` mean the same."""
    if isinstance(given, list) and given and all(isinstance(text, str) for text in given):
        given = ",".join(given)
    return given.split(",") if isinstance(given, str) else given


CommaSeparated = BeforeValidator(_split)


class Options(BaseModel):
    """A misspelt option is refused, since ignoring it could misread data."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
