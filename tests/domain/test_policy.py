import pytest

from lahar.domain.policy import WITHHELD, flag, read_policy


def with_plugin(**entry):
    return read_policy({"actions": "allocate", "tiers": [{"plugins": [entry]}]})


def test_a_switch_with_the_wrong_prefix_does_nothing_and_is_remembered():
    gang = with_plugin(name="gang", enabledPreemptable=False, enableJobOrder="no").plugin("gang")
    assert [gang.enables(s) for s in ("enablePreemptable", "enableJobOrder", "enableHierarchy")] == [True, False, False]
    assert gang.ignored_keys == ("enabledPreemptable",)


def test_unknown_keys_are_kept_by_place_and_metrics_are_dropped():
    policy = read_policy(
        {"actions": "enqueue , allocate", "tier": [], "tiers": [{"plugin": []}], "metrics": {"a": "b"}}
    )
    assert (policy.actions, policy.ignored_keys) == (("enqueue", "allocate"), ("tier", "tiers[0].plugin"))


def test_what_could_be_a_secret_is_withheld():
    harmless = {"weight": 2, "period": "1h30m", "label": "topology.kubernetes.io/zone", "mode": "strict"}
    secret = {"extender.urlPrefix": "local", "password": 1234, "header": "Bearer abc", "x": "hunter2", "y": {"z": 1}}
    arguments = with_plugin(name="mine", arguments=harmless | secret).plugin("mine").arguments
    assert arguments == harmless | dict.fromkeys(secret, WITHHELD)


@pytest.mark.parametrize(
    ("value", "read"), [(False, False), ("False", False), ("0", False), (0, True), ("maybe", True)]
)
def test_a_flag_may_be_quoted(value, read):
    assert flag(with_plugin(name="p", arguments={"on": value}).plugin("p").arguments, "on", True) is read


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "actions must be one comma-separated string"),
        ({"actions": ["allocate"]}, "actions must be one comma-separated string"),
        ({"actions": "allocate, premept"}, "'premept' is not an action"),
        ({"actions": "allocate", "tiers": {}}, "tiers must be a list"),
        ({"actions": "allocate", "tiers": [{"plugins": ["gang"]}]}, r"tiers\[0\].plugins\[0\] must be a mapping"),
        ({"actions": "allocate", "tiers": [{"plugins": [{"name": "gang", "enableJobOrder": 2}]}]}, "true or false"),
        (
            {
                "actions": "allocate",
                "tiers": [{"plugins": [{"name": "proportion"}, {"name": "drf", "enableHierarchy": True}]}],
            },
            "both proportion and drf",
        ),
    ],
)
def test_a_file_that_volcano_would_refuse_is_refused_with_the_cause(config, cause):
    with pytest.raises(ValueError, match=cause):
        read_policy(config)
