"""Volcano's scheduler configuration."""

from collections.abc import Mapping

from pydantic import Field, JsonValue

from lahar.domain.value import Value


class PluginOption(Value):
    name: str
    switches: Mapping[str, bool] = Field(default_factory=dict)
    """The switches that the file sets, spelt as Volcano reads them."""
    arguments: Mapping[str, JsonValue] = Field(default_factory=dict)
    ignored_keys: tuple[str, ...] = ()
    """Keys that Volcano skips without a word, such as a misspelt switch."""


class Policy(Value):
    actions: tuple[str, ...]
    tiers: tuple[tuple[PluginOption, ...], ...]
    action_arguments: Mapping[str, Mapping[str, JsonValue]] = Field(default_factory=dict)
    ignored_keys: tuple[str, ...] = ()

    def plugin(self, name: str) -> PluginOption | None:
        return next((option for tier in self.tiers for option in tier if option.name == name), None)


_NEVER_VOTES_ON_VICTIMS = {"enablePreemptable": False}

INSTALLED_POLICY = Policy(
    actions=("enqueue", "allocate", "backfill"),
    tiers=(
        (
            PluginOption(name="priority"),
            PluginOption(name="gang", switches=_NEVER_VOTES_ON_VICTIMS),
            PluginOption(name="conformance"),
        ),
        (
            PluginOption(name="overcommit"),
            PluginOption(name="drf", switches=_NEVER_VOTES_ON_VICTIMS),
            *(PluginOption(name=name) for name in ("predicates", "proportion", "nodeorder", "binpack")),
        ),
    ),
)
"""What Volcano's installer ships. It is assumed when the evidence holds no config."""
