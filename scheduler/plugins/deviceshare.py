"""Shares a GPU or an NPU among several pods."""

from lahar.scheduler.plugin import Plugin


class DeviceShare(Plugin):
    name = "deviceshare"
    is_modelled = False
    since = "1.9"
    roles = frozenset({"filter", "score"})
