"""The network's tree of HyperNodes, and what a job asks of it."""

from collections.abc import Mapping
from functools import lru_cache

from pydantic import Field
from pydantic_core import SchemaError, SchemaValidator, core_schema

from lahar.domain.constraints import Selector
from lahar.domain.value import Value


class HyperNodeMember(Value):
    """It selects by one of name, pattern and labels."""

    is_node: bool = True
    """Otherwise it selects HyperNodes."""
    name: str | None = None
    pattern: str | None = None
    """A regular expression in Go's syntax, which may match any part of a name."""
    selector: Selector | None = None

    def matches_pattern(self, name: str) -> bool:
        """As in Volcano, a pattern that is not valid matches nothing."""
        validator = _compiled(self.pattern) if self.pattern else None
        return validator is not None and validator.isinstance_python(name)


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> SchemaValidator | None:
    """pydantic's engine has nearly Go's syntax and runs in linear time, where `re` can take for ever."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return None


class HyperNodeSpec(Value):
    tier: int = 0
    tier_name: str | None = None
    members: tuple[HyperNodeMember, ...] = ()
    labels: Mapping[str, str] = Field(default_factory=dict)


class NetworkTopology(Value):
    is_hard: bool = True
    highest_tier: int | None = None
    highest_tier_name: str | None = None


class SubGroupPolicy(Value):
    """The pods that `selector` matches form one subgroup for each set of values of `match_label_keys`."""

    name: str
    size: int = 1
    min_subgroups: int = 0
    selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    network_topology: NetworkTopology | None = None


class PartitionPolicy(Value):
    """Of one of a Volcano Job's tasks. The job's controller turns it into a SubGroupPolicy."""

    partitions: int
    size: int
    min_partitions: int = 0
    network_topology: NetworkTopology | None = None
