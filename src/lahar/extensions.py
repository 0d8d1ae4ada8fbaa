"""Finds the scheduler plugins that other packages provide. The scheduler is pure, so they are passed in."""

from collections.abc import Collection

from lahar.domain.errors import LaharError
from lahar.domain.policy import Policy
from lahar.scheduler import Plugin, Plugins
from lahar.scheduler.plugins import BUILT_IN

ENTRY_POINT_GROUP = "lahar.plugins"


def plugins_for(*policies: Policy) -> Plugins:
    """The installed plugins that these configs name. No other package is imported."""
    names = {option.name for policy in policies for tier in policy.tiers for option in tier} - BUILT_IN.keys()
    return installed_plugins(names) if names else {}


def installed_plugins(names: Collection[str] | None = None) -> Plugins:
    """All of them, or those with these names."""
    from importlib.metadata import entry_points

    plugins: dict[str, type[Plugin]] = {}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: (entry.name, entry.value)):
        if names is not None and entry.name not in names:
            continue
        try:
            plugin = entry.load()
        except Exception as error:
            raise LaharError(f"The plugin {entry.name} ({entry.value}) cannot be loaded: {error}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise LaharError(f"The plugin {entry.name} ({entry.value}) is not a subclass of lahar.scheduler.Plugin.")
        if plugins.setdefault(entry.name, plugin) is not plugin:
            raise LaharError(f"Two installed packages provide a plugin called {entry.name}. Remove one of them.")
    return plugins
