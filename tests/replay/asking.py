"""Asking `why` of manifests, and reading the answer."""

from tests.diagnosis.support import a_job, replayed
from tests.support import lahar_json

WAITS = a_job("w", phase=None)


def blockers(answer):
    return [(b["gate"], b["needed"], b["available"], b["held_by"]) for b in answer["blockers"]]


def texts(answer):
    return [statement["text"] for statement in answer["accounts"][0]["statements"]]


def ask(tmp_path, question, *documents):
    return lahar_json("why", *question.split(), "--log", replayed(tmp_path, *documents)["log"])


def cause(answer):
    return answer["cause"], answer["confidence"]


def missing(answer):
    """What had to be assumed, by code."""
    return {each["code"]: each["names"] for each in answer["assumptions"]}


def obstacles(answer):
    return [(each["code"], each["limit"], each["names"]) for each in answer["details"]["obstacles"]]


def details(answer):
    return [line for statement in answer["accounts"][0]["statements"] for line in statement["details"]]
