"""The scheduler's config, bare or in its ConfigMap."""

import re

import ryaml

from lahar.domain.policy import Policy, read_policy
from lahar.evidence.kubernetes.fields import Json, mapping

_CONFIG = re.compile(
    r"(?:^|[{,])\s*[\"']?tiers[\"']?\s*:|(?:^|[{,])\s*[\"']?actions[\"']?\s*:.*\ballocate\b", re.MULTILINE
)
_LARGEST = 1 << 20
_MOST_ALIASES = 16


def read_config(value: Json) -> Policy | None:
    """None when this is something else. Raises ValueError where Volcano would refuse the config.

    Of a ConfigMap only `data` is read: the last-applied annotation often holds an older config.
    """
    if "kind" not in value and (isinstance(value.get("actions"), str) or "tiers" in value):
        return read_policy(value)
    if value.get("kind") not in ("ConfigMap", None):
        return None
    data = mapping(value, "data") if isinstance(value.get("data"), dict) else value
    found = {str(key): text for key, text in data.items() if isinstance(text, str) and _CONFIG.search(text)}
    if "kind" in value or "data" in value:
        found = {key: text for key, text in found.items() if "actions" in text and "allocate" in text}
    if not found:
        return None
    key = min(found, key=lambda key: (key != "volcano-scheduler.conf", key))
    return read_config_text(found[key])


def read_config_text(text: str) -> Policy:
    if len(text) > _LARGEST or len(re.findall(r"(?<!\S)\*\w|[\[,]\*\w", text)) > _MOST_ALIASES:
        raise ValueError(f"a scheduler config may hold at most 1 MiB and {_MOST_ALIASES} YAML aliases")
    try:
        config = ryaml.loads(text)
    except ryaml.InvalidYamlError as error:
        raise ValueError(f"the scheduler config is not valid YAML: {error}") from None
    if not isinstance(config, dict):
        raise ValueError("the scheduler config must be a mapping with `actions` and `tiers`")
    return read_policy(config)
