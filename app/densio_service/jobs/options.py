"""Makes the estimators' options, from `densio.options`, into fields that pydantic checks."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

from pydantic import Field, create_model

from densio_service.options import Options
from densio_service.schema import Json

Model = TypeVar("Model", bound=Options)


def with_fields_of(*declarations: type) -> Callable[[type[Model]], type[Model]]:
    """A class decorator that adds each option. None, the default, leaves it to the estimator."""

    def add_fields(model: type[Model]) -> type[Model]:
        fields: dict[str, Any] = {}
        for declaration in declarations:
            for name, hint in declaration.__annotations__.items():
                annotation, description = get_args(hint)
                fields[name] = annotation | None, Field(None, description=description)
        return create_model(model.__name__, __base__=model, __module__=model.__module__, **fields)

    return add_fields


def chosen(options: Options | None) -> Json:
    """The options that differ from their defaults, as a job's record holds them."""
    return options.model_dump(exclude_defaults=True) if options else {}
