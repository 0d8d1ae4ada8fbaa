"""A server on loopback, and a cluster that two teams share."""

import json
import re
from contextlib import contextmanager

import httpx

from lahar.web.server.listening import UiOptions, serving
from tests.cluster.rig.objects import gang, node, priority_class, queue
from tests.support import ROOT, lahar_json

THEIRS = ("skunkworks", "moonshot", "zeppelin", "covert", "airship")
"""Their namespace, their two jobs, their queue and a label."""


@contextmanager
def served(log, **options):
    with serving(log, UiOptions(":0", **options)) as url, client_of(url) as client:
        yield client


def client_of(url, **options):
    return httpx.Client(base_url=url, trust_env=False, timeout=60, **options)


def theirs_in(text):
    return [name for name in THEIRS if name in text.lower()]


def metric(text, name, **labels):
    lines = re.findall(rf"^{name}(?:{{(.*)}})? (\S+)$", text, re.MULTILINE)
    return [float(value) for given, value in lines if all(f'{key}="{labels[key]}"' in given for key in labels)]


def two_teams(folder):
    """ml/sweep fills the cluster. The other team reclaims half for moonshot, and then each has a job that waits."""

    def job(namespace, after, *arguments, **options):
        for each in gang(*arguments, **options):
            each["metadata"] |= {"namespace": namespace, "labels": {"project": "airship"} if namespace != "ml" else {}}
            each["metadata"].setdefault("annotations", {})["lahar/submit-after"] = after
            yield each

    items = [
        *(node("a", cpu=4), node("b", cpu=4), priority_class("low", 1), queue("research"), queue("covert")),
        *job("ml", "0s", "sweep", 4, "research", min_member=1, priority="low", cpu=2),
        *job("skunkworks", "10m", "moonshot", 2, "covert", cpu=2),
        *job("skunkworks", "20m", "zeppelin", 1, "covert", cpu=4),
        *job("ml", "20m", "train", 1, "research", cpu=4),
    ]
    (workload := folder / "workload.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    config = ROOT / "examples" / "configs" / "evicting.yaml"
    lahar_json("simulate", workload, "--config", config, "--until", "2h", "--log", log := folder / "teams.db")
    return log
