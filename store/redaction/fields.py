"""What a model declares of its fields."""

from collections.abc import Iterator
from functools import cache
from typing import Literal, get_args, get_origin

from lahar.domain.value import Value


@cache
def fields_of(model: type[Value]) -> list[tuple[str, str, object, tuple[object, ...]]]:
    """Each field's name, its name with the class that first declared it, its default, and its type's closed choices."""
    fields = []
    for name, field in model.model_fields.items():
        owner = next(base for base in reversed(model.__mro__) if name in getattr(base, "model_fields", ()))
        fields.append((name, f"{owner.__name__}.{name}", field.default, tuple(choices_of(field.annotation))))
    return fields


def choices_of(annotation: object) -> Iterator[object]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for argument in get_args(annotation):
            yield from choices_of(argument)
