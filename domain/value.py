"""The base of everything that is stored in the log."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """An immutable value. Build mappings with sorted keys, so that equal values are stored as equal bytes."""

    # A command touches few of the models, and building them all would double its start-up time.
    model_config = ConfigDict(frozen=True, defer_build=True)
