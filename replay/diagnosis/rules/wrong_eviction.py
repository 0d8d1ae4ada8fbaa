"""Played on a full cluster, the manifests evict a job of higher priority, or evict each other for ever.

Quiet wherever the evidence shows the pods: `eviction-loop` and `useless-eviction` judge what really happened.
"""

from collections.abc import Iterator

from lahar.domain.behaviour import FLAGS, OWN_BEHAVIOUR
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.domain.policy import EVICTING, is_preempt, is_reclaim
from lahar.domain.reasons import EvictionReason
from lahar.domain.units import describe_resources, listed, some_of
from lahar.replay.core import fetching
from lahar.replay.core.play import Play, play, play_when_full
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.rule import Rule

_TO_SEE = f"`{fetching.SCHEDULER_LOG}` shows whether it happens."


class WrongEviction(Rule):
    name = "wrong-eviction"
    rank = 65
    purpose = "Played on a full cluster, the manifests evict a job of higher priority, or evict for ever"
    requires = (needs.MANIFESTS, needs.CONFIG)
    verdicts = ("suspected",)
    fix = "Change the setting named"

    def findings(self, now: Instant) -> Iterator[Finding]:
        view = self.scene.replayer
        if not (view.knows_config and set(view.policy.actions) & set(EVICTING) and (played := play(view))):
            return
        played = play_when_full(played) or played
        if judgement := _inversion(played) or _loop(played):
            assumed = " ".join(each.text for each in played.assumptions)
            judgement = judgement._replace(details=(*judgement.details, assumed), look=_TO_SEE)
            yield self.finding(subject("policy", "scheduler"), judgement, now, now)


def _loop(played: Play) -> Judgement | None:
    reasons = [each.reason for each in played.loop if each.reason]
    if not reasons:
        return None
    action, jobs = played.loop[0].action, _jobs(played, played.loop)
    queues = {side.queue: side for reason in reasons for side in (reason.victim, reason.beneficiary)}
    shares = [
        f"{name} deserves {describe_resources({key: int(amount) for key, amount in side.queue_deserved.items()})}"
        for name, side in sorted(queues.items())
        if side.queue_deserved and is_reclaim(action)
    ]
    details = [f"Each round leaves one queue below its share, and it reclaims in turn: {listed(shares)}."] * bool(
        shares
    )
    details.append(f"The victims are allowed by {_deciders(reasons[0])}, in tier {reasons[0].deciding_tier}.")
    cure = "Let only the priority plugin vote on victims, and give the jobs different priorities."
    if is_reclaim(action):
        cure = "Make each share a whole number of pods, or put the queue plugin in the first tier."
    if flag := _flag_behind_loop(played, action):
        details.append(FLAGS[flag].describe())
        cure = f"Upgrade to {FLAGS[flag].before} or later. {cure}" if FLAGS[flag].before else cure
    return Judgement(
        "suspected",
        f"By the manifests, {action} evicts pods of {some_of(jobs)} in a loop that never ends.",
        cure,
        [played.sandbox.cluster.config.position],
        details,
    )


def _flag_behind_loop(played: Play, action: str) -> str | None:
    behaviour = played.sandbox.behaviour
    if behaviour == OWN_BEHAVIOUR:
        return None
    suspects = (name for name in behaviour.flags if action in name)
    return next((name for name in suspects if not played.again(behaviour=behaviour.toggled(name)).loop), None)


def _inversion(played: Play) -> Judgement | None:
    if not (wrong := _inversions(played)) or not (reason := wrong[0].reason):
        return None
    victim, beneficiary = (_name(played, side.group) for side in (reason.victim, reason.beneficiary))
    policy, tier = played.sandbox.policy, reason.deciding_tier
    allowing = [vote.plugin for vote in reason.votes if vote.tier == tier and vote.allows]
    why = "No plugin that votes on victims compares priorities"
    cure = "Add the priority plugin to the tier that decides, with enablePreemptable left on."
    if any(vote.plugin == "priority" and vote.tier < tier for vote in reason.votes):
        why = "The priority plugin offers no victim, and an empty tier is no veto"
        tiers = tuple(
            tuple(
                option.model_copy(update={"switches": {**option.switches, "enablePreemptable": False}})
                if option.name in allowing
                else option
                for option in options
            )
            for options in policy.tiers
        )
        cure = f"Move {listed(allowing)} into the tier of priority."
        if not _inversions(played.again(policy=policy.model_copy(update={"tiers": tiers}))):
            cure = f"Set enablePreemptable: false on {listed(allowing)}, which ends it in the same play."
    return Judgement(
        "suspected",
        f"By the manifests, {beneficiary} (priority {reason.beneficiary.job_priority}) preempts pods of {victim}"
        f" ({reason.victim.job_priority}). {why}, so {listed(allowing)} in tier {tier} decides.",
        cure,
        [played.sandbox.cluster.config.position],
        ["The evicted pods then take the room back, so it goes on for ever."] * bool(played.loop),
    )


def _inversions(played: Play) -> list[EvictionDecided]:
    """Reclaim goes by queues, and may rightly take from a job of any priority."""
    classes = played.sandbox.cluster.priority_classes
    return [
        each
        for each in played.evictions
        if is_preempt(each.action) and (reason := each.reason)
        if reason.victim.job_priority > reason.beneficiary.job_priority
        and reason.beneficiary.priority_class in (None, *classes)
    ]


def _deciders(reason: EvictionReason) -> str:
    return listed([vote.plugin for vote in reason.votes if vote.tier == reason.deciding_tier])


def _jobs(played: Play, evictions: list[EvictionDecided]) -> list[str]:
    return sorted({_name(played, each.reason.victim.group) for each in evictions if each.reason})


def _name(played: Play, group: str) -> str:
    job = played.job_of(group)
    return job.submission.name if job else group
