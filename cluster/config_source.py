"""The scheduler's config, from a file or from Volcano's ConfigMap, read again whenever it changes."""

import logging
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json

from lahar.cluster.api import Api, ApiError
from lahar.cluster.resources import CONFIG_MAPS
from lahar.domain.errors import InputError, LaharError
from lahar.domain.policy import INSTALLED_POLICY, Policy
from lahar.domain.units import listed
from lahar.evidence.intake.decoding import decode
from lahar.evidence.intake.yaml_values import load_yaml
from lahar.evidence.kubernetes.config import read_config
from lahar.extensions import plugins_for
from lahar.scheduler import Plugins
from lahar.scheduler.plugins import declared

logger = logging.getLogger(__name__)


class ConfigSource:
    def __init__(self, name: str, contents: bytes | None) -> None:
        self.name = name
        self._loaded = self._seen = self._latest = contents
        self.policy, self.plugins = (INSTALLED_POLICY, {}) if contents is None else _read(name, contents)

    @property
    def description(self) -> str:
        if self._loaded is None:
            return f"Volcano's default config, since {self.name} does not exist"
        return f"the config in {self.name}"

    def look(self) -> None:
        """Fetch it, in the background. One that has gone stays in force."""
        with suppress(ApiError, OSError):
            self._latest = self._fetch() or self._latest

    def refresh(self) -> None:
        if (contents := self._latest) is not None and contents != self._seen:
            self._seen = contents
            try:
                self.policy, self.plugins = _read(self.name, contents)
                self._loaded = contents
            except LaharError as error:
                logger.warning("Keeping the config in force: %s", error)

    def _fetch(self) -> bytes | None:
        raise NotImplementedError


class ConfigFile(ConfigSource):
    def __init__(self, path: Path) -> None:
        self._path, self._contents = path, path.read_bytes()
        super().__init__(str(path), self._contents)

    def _fetch(self) -> bytes | None:
        """A change counts once two calls have seen it, so that a file in mid-write is never used."""
        if not self._path.is_file():
            return None
        earlier, self._contents = self._contents, self._path.read_bytes()
        return earlier if earlier == self._contents else None


class ClusterConfig(ConfigSource):
    def __init__(self, api: Api, name: str) -> None:
        self._api, self._path = api, CONFIG_MAPS.path(name)
        try:
            super().__init__(f"the ConfigMap {name}", self._fetch())
        except ApiError as error:
            raise LaharError(
                f"Volcano's config, {name}, cannot be read: {error}. Apply the roles in deploy/, or give --config."
            ) from None

    def _fetch(self) -> bytes | None:
        found = self._api.find(self._path, seconds=10)
        return None if found is None else to_json({"kind": "ConfigMap", "data": found.get("data") or {}})


def _read(name: str, contents: bytes) -> tuple[Policy, Plugins]:
    """Strictly: evidence gets the benefit of the doubt, and a config that schedules a cluster does not."""
    try:
        value = load_yaml(decode(contents))
        policy = read_config(value) if isinstance(value, dict) else None
    except ValueError as error:
        raise InputError(name, None, str(error)) from None
    if policy is None:
        raise InputError(name, None, "it is neither a scheduler config nor its ConfigMap")
    plugins = plugins_for(policy)
    deciding = [
        option.name
        for option, plugin in declared(policy, plugins)
        if plugin is None or (not plugin.is_modelled and plugin.roles - {"score"})
    ]
    if deciding:
        raise LaharError(
            f"Lahar does not model {listed(deciding)}, in {name}, and would admit, place or evict pods against "
            "those rules. To schedule without them, give --config a copy that leaves them out."
        )
    return policy, plugins
