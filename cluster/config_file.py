"""The scheduler's config, read again whenever its file changes."""

import logging
from pathlib import Path

from lahar.domain.errors import InputError, LaharError
from lahar.domain.policy import INSTALLED_POLICY, Policy
from lahar.evidence.intake.decoding import decode
from lahar.evidence.intake.yaml_values import load_yaml
from lahar.evidence.kubernetes.config import read_config
from lahar.extensions import plugins_for

logger = logging.getLogger(__name__)


class ConfigFile:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._loaded = self._seen = path.read_bytes() if path else b""
        self.policy = _read(path, self._loaded) if path else INSTALLED_POLICY
        self.plugins = plugins_for(self.policy)

    def refresh(self) -> None:
        """A change counts once two calls have seen it, so that a file in mid-write is never used."""
        if self.path is None or not self.path.is_file():
            return
        try:
            earlier, self._seen = self._seen, self.path.read_bytes()
            if self._loaded != self._seen == earlier:
                self._loaded = self._seen
                policy = _read(self.path, self._loaded)
                self.policy, self.plugins = policy, plugins_for(policy)
        except (LaharError, OSError) as error:
            logger.warning("Keeping the config in force: %s", error)


def _read(path: Path, contents: bytes) -> Policy:
    """Strictly: evidence gets the benefit of the doubt, and a config that schedules a cluster does not."""
    try:
        value = load_yaml(decode(contents))
        policy = read_config(value) if isinstance(value, dict) else None
    except ValueError as error:
        raise InputError(str(path), None, str(error)) from None
    if policy is None:
        raise InputError(str(path), None, "it is neither a scheduler config nor its ConfigMap")
    return policy
