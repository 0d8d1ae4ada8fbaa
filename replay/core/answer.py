"""The base of what commands answer with."""

from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, PlainSerializer

from lahar.domain.instants import Instant, format_instant

Time: TypeAlias = Annotated[Instant, PlainSerializer(format_instant, when_used="json")]
"""An instant that is RFC 3339 text in JSON."""


class Answer(BaseModel):
    """Its JSON is what `-o json` prints."""

    model_config = ConfigDict(frozen=True, defer_build=True, serialize_by_alias=True)
