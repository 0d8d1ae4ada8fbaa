"""The kinds that limit pods from outside: priority classes, disruption budgets and quotas."""

from lahar.domain.constraints import Requirement, Selector
from lahar.domain.specs import BudgetSpec, PriorityClassSpec, ResourceQuotaSpec, ResourceQuotaStatus
from lahar.evidence.kubernetes.constraints import read_requirements, read_selector
from lahar.evidence.kubernetes.fields import Json, amounts, boolean, integer, labels, mapping, text, words


def read_priority_class(manifest: Json) -> PriorityClassSpec:
    return PriorityClassSpec(
        value=integer(manifest, "value"),
        global_default=boolean(manifest, "globalDefault"),
        may_preempt=text(manifest, "preemptionPolicy") != "Never",
    )


def read_budget(manifest: Json) -> BudgetSpec:
    status = mapping(manifest, "status")
    return BudgetSpec(
        selector=read_selector(mapping(manifest, "spec"), "selector"),
        disruptions_allowed=integer(status, "disruptionsAllowed"),
        disrupted_pods=tuple(labels(status, "disruptedPods")),
    )


def read_quota(manifest: Json) -> ResourceQuotaSpec:
    spec = mapping(manifest, "spec")
    scopes = (
        *(Requirement(key=scope, operator="Exists") for scope in words(spec, "scopes")),
        *read_requirements(mapping(spec, "scopeSelector"), "matchExpressions", named_by="scopeName"),
    )
    return ResourceQuotaSpec(hard=amounts(spec, "hard"), scopes=Selector(requirements=scopes) if scopes else None)


def read_quota_status(manifest: Json) -> ResourceQuotaStatus | None:
    if not (status := mapping(manifest, "status")):
        return None
    return ResourceQuotaStatus(hard=amounts(status, "hard"), used=amounts(status, "used"))
