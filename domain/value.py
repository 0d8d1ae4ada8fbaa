"""The base of everything that is stored in the log."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """An immutable value. Build mappings with sorted keys, so that equal values are stored as equal bytes."""

    # A command touches few of the models, and building them all would double its start-up time.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def __eq__(self, other: object) -> bool:
        """As pydantic's, which also looks for what no Value has. Storing an event compares its fields with defaults."""
        if type(other) is not type(self):
            return NotImplemented
        ours, theirs = self.__dict__, other.__dict__
        # Anything beyond the fields is a cached property.
        return ours == theirs or (len(ours) + len(theirs) > 2 * len(self.__pydantic_fields__) and super().__eq__(other))
