import pytest
from hypothesis import given
from hypothesis import strategies as st

from lahar.domain.instants import SECOND, format_duration, format_instant, parse_duration, parse_instant
from lahar.domain.quantities import LARGEST, format_quantity, parse_amount, parse_resources
from lahar.domain.requests import Container, PodResources
from lahar.domain.units import describe_resources


@pytest.mark.parametrize(
    ("resource", "spelling", "amount"),
    [
        ("cpu", "2", 2000),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", ".5", 500),
        ("cpu", "5.", 5000),
        ("cpu", "+250m", 250),
        ("cpu", "1500u", 2),
        ("cpu", "1n", 1),
        ("cpu", "1e-3", 1),
        ("cpu", "-1.5", -1500),
        ("cpu", "1k", 1_000_000),
        ("memory", "129M", 129_000_000),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "128974848000m", 128_974_848),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "100Ei", LARGEST),
        ("nvidia.com/gpu", "8", 8),
    ],
)
def test_quantities_in_every_spelling(resource, spelling, amount):
    assert parse_amount(resource, spelling) == amount


@pytest.mark.parametrize("spelling", ["", "1K", "1gi", "4GB", "1,5", "1e", "0x10", "1 Gi", None, True, "1e99999", "٣"])
def test_what_kubernetes_refuses_is_refused_with_the_resource_named(spelling):
    with pytest.raises(ValueError, match=r"memory: .* is not a Kubernetes quantity"):
        parse_amount("memory", spelling)


@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, 2**40), st.sampled_from([1, 1000, 1024]))
def test_a_written_quantity_reads_back(resource, amount, unit):
    assert parse_amount(resource, format_quantity(resource, amount * unit)) == amount * unit


def test_quota_names_are_no_resources():
    assert parse_resources({"count/pods": "2", "requests.cpu": "1", "limits.cpu": "1", "cpu": "1"}) == {"cpu": 1000}


def test_an_init_container_runs_beside_earlier_sidecars_only():
    inits = (
        Container(requests={"cpu": 1}, is_sidecar=True),
        Container(requests={"cpu": 10}),
        Container(requests={"cpu": 2, "memory": 5}, is_sidecar=True),
    )
    pod = PodResources(containers=(Container(requests={"cpu": 3, "memory": 1}),), init_containers=inits)
    assert pod.request() == {"cpu": 11, "memory": 6, "pods": 1}


def test_pod_level_requests_replace_their_dimensions_and_overhead_comes_last():
    main = Container(requests={"cpu": 3, "memory": 1})
    pod = PodResources(containers=(main,), pod_level={"cpu": 8}, overhead={"cpu": 1, "memory": 2})
    assert pod.request() == {"cpu": 9, "memory": 3, "pods": 1}


def test_amounts_are_worded_in_the_operators_units():
    words = describe_resources({"cpu": 10_000, "memory": 3 * 2**29, "nvidia.com/gpu": 1, "pods": 4, "x.io/fpga": 0})
    assert words == "1 GPU, 10 CPUs, 1.5 GiB of memory"


def test_times_keep_their_microseconds_and_need_a_zone():
    assert format_instant(parse_instant("2026-03-14T17:26:53.589793999+08:00")) == "2026-03-14T09:26:53.589793Z"
    with pytest.raises(ValueError, match="has no zone"):
        parse_instant("2026-03-14T09:26:53")


@pytest.mark.parametrize(
    ("text", "seconds", "words"),
    [
        ("0", 0, "0 s"),
        ("400ms", 0.4, "0.4 s"),
        ("59.7s", 59.7, "1 min"),
        ("1h30m", 5400, "1 h 30 min"),
        ("50h", 180_000, "2 d 2 h"),
    ],
)
def test_go_durations(text, seconds, words):
    assert parse_duration(text) == round(seconds * SECOND)
    assert format_duration(parse_duration(text)) == words
