"""Scheduler configs among the evidence, and whether Volcano would have loaded them."""

from collections.abc import Iterator

from lahar.domain.errors import InputError
from lahar.domain.policy import INSTALLED_POLICY, UnknownActionError
from lahar.evidence import releases
from lahar.evidence.kubernetes.config import read_config
from lahar.evidence.kubernetes.fields import Json
from lahar.evidence.records import Tally
from lahar.evidence.survey import ConfigSighting, Survey

_SKIP_UNKNOWN_ACTIONS = ("1.12", "1.13")


def config_in(value: Json, source: str) -> ConfigSighting | None:
    """An unknown action is judged later, once all the evidence has shown the release. Raises ValueError."""
    try:
        policy = read_config(value)
    except UnknownActionError as error:
        return ConfigSighting(error.rest, source, fault=str(error))
    return ConfigSighting(policy, source) if policy else None


def loadable(survey: Survey, release: releases.Clue | None, tallies: list[Tally]) -> Iterator[ConfigSighting]:
    """A refused change in an audit log leaves the earlier config in force. A refused file is an error.

    In a ticket it is kept, for a rule to name its fault, unless the scheduler's log does so.
    """
    bounds = (release.earliest, release.latest) if release else (None, None)
    skips_unknown = all(".".join((bound or "").split(".")[:2]) in _SKIP_UNKNOWN_ACTIONS for bound in bounds)
    for config in _completed(survey.configs, tallies):
        if config.fault is None or skips_unknown:
            yield config
            continue
        file, _, line = config.source.rpartition(":")
        cause = f"{config.fault}. Only Volcano 1.12 and 1.13 load such a config: if you run one, give --volcano-version"
        tally = _tally_of(config, tallies)
        if config.at is not None or survey.rejects_config:
            tally.note(f"line {line}: {cause}")
        elif tally.is_ticket:
            yield config
        else:
            raise InputError(file, int(line), cause)


def _completed(configs: list[ConfigSighting], tallies: list[Tally]) -> Iterator[ConfigSighting]:
    """A ticket that quotes only `actions` leaves out the tiers: they are those of its whole config, if it has one."""
    whole = [config for config in configs if config.policy.tiers]
    for config in configs:
        if config.policy.tiers or not (tally := _tally_of(config, tallies)).is_ticket:
            whole = [config] if config.policy.tiers else whole
            yield config
            continue
        if not whole:
            tally.note("it gives the config's actions and not its tiers, so Volcano's default tiers are assumed")
        base = whole[-1].policy if whole else INSTALLED_POLICY
        ignored = (*(key for key in base.ignored_keys if not key.startswith("actions.")), *config.policy.ignored_keys)
        edited = base.model_copy(update={"actions": config.policy.actions, "ignored_keys": ignored})
        yield config._replace(policy=edited)


def _tally_of(config: ConfigSighting, tallies: list[Tally]) -> Tally:
    return next((tally for tally in tallies if tally.path.endswith(config.source.rpartition(":")[0])), tallies[0])
