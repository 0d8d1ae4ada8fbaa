"""What one team is shown of another. tests/cluster/test_ui.py has Kubernetes say who is in which."""

import re
from dataclasses import dataclass

import pytest
from pydantic_core import to_json

from lahar import Recording, Reference, diagnose, usage
from lahar.replay.core.subjects import job_name_of
from lahar.replay.live.hiding import Screen, namespaces_in
from lahar.replay.why.explainer import Explainer
from tests.support import lahar_json
from tests.ui.support import theirs_in

PSEUDONYM = r"hidden[-/][0-9a-f]{10}"


@pytest.fixture
def screen(teams):
    with Recording.open(teams) as recording:
        yield Screen(recording, frozenset({"ml"}))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("pod/skunkworks/moonshot-0 outranks ml/sweep-0.", "pod/X outranks ml/sweep-0."),
        ("moonshot (queue covert) holds 4 CPUs on b", "X (queue X) holds 4 CPUs on b"),
        ("Zeppelin waits, and so does train", "X waits, and so does train"),
        ("kubectl -n skunkworks delete pod 'zeppelin-worker-7'", "kubectl -n X delete pod 'X'"),
        ("skunkworks/never-logged is not found", "X is not found"),
        ("failed to start zeppelin_skunkworks(1)", "failed to start X(1)"),
        ("queue/covert, queue/research, queue/default", "queue/X, queue/research, queue/default"),
        ("the project selects project=airship", "the project selects X=X"),
        ("3/4 pods need nvidia.com/gpu and/or low priority", "3/4 pods need nvidia.com/gpu and/or low priority"),
    ],
)
def test_a_name_is_hidden_in_any_text(screen, text, shown):
    assert re.sub(PSEUDONYM, "X", screen.hide(text)) == shown


def test_fields_that_are_added_later_are_hidden_or_refused(screen):
    @dataclass
    class Later:
        moonshot: dict

    hidden = screen.hide(Later({"zeppelin": [("covert", 1)], "moonshot": []}))
    assert len(hidden.moonshot) == 2
    assert not theirs_in(repr(hidden.moonshot))
    with pytest.raises(TypeError):
        screen.hide(Later({"name": b"zeppelin"}))


def test_a_team_may_ask_about_its_own_and_about_nodes(screen):
    assert all(map(screen.shows, ("pod/ml/x", "namespace/ml", "queue/research", "node/a")))
    others = "pod/skunkworks/x", "pod/moonshot-0", "queue/covert", "pv/x", "scheduler/scheduler", "pod/ml/../x"
    assert not any(map(screen.shows, others))


@pytest.mark.parametrize("sample", ["reclaim-queues", "multi-scheduler-allocated"])
def test_real_answers_lose_every_name_to_a_stranger_and_no_word_to_their_owner(sample, tmp_path):
    lahar_json("demo", sample, "--log", log := tmp_path / "log.db")
    with Recording.open(log) as recording:
        explainer, own = Explainer(recording), namespaces_in(recording) - {"volcano-system"}
        asked = [Reference(kind, name) for kind in ("pod", "podgroup", "queue") for name in recording.names(kind)[:3]]
        asked = [each for each in asked if not each.name.startswith("volcano-system/")]
        answers = [diagnose(recording), usage(recording), *map(explainer.explain, asked)]
        names = {part for each in asked for part in job_name_of(each.name).split("/")} - {"default", "root"}
        named = re.compile(rf"\b(?:{'|'.join(names)})\b")
        assert named.search(to_json(answers).decode())
        assert named.findall(to_json(Screen(recording, frozenset()).hide(answers)).decode()) == []
        assert Screen(recording, own).hide(answers) == answers
