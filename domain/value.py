"""The base of everything that is stored in the log."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

_set = object.__setattr__


class Value(BaseModel):
    """An immutable value. Build mappings with sorted keys, so that equal values are stored as equal bytes."""

    # A command touches few of the models, and building them all would double its start-up time.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """As pydantic's, but copies share the set of the fields that were given, which is larger than the fields."""
        if deep or not update or self.__pydantic_extra__ is not None:
            return super().model_copy(update=update, deep=deep)
        given, copied = self.__pydantic_fields_set__, object.__new__(type(self))
        _set(copied, "__dict__", {**self.__dict__, **update})
        _set(copied, "__pydantic_fields_set__", given if given.issuperset(update) else given.union(update))
        _set(copied, "__pydantic_extra__", None)
        _set(copied, "__pydantic_private__", None)
        return copied

    def __eq__(self, other: object) -> bool:
        """As pydantic's, without its slower checks. Storing an event compares its fields with defaults."""
        if type(other) is not type(self):
            return NotImplemented
        if self.__pydantic_extra__ is not None:
            return super().__eq__(other)
        ours, theirs = self.__dict__, other.__dict__
        # Anything beyond the fields is a cached property.
        return ours == theirs or (len(ours) + len(theirs) > 2 * len(self.__pydantic_fields__) and super().__eq__(other))
