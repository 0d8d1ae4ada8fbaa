import pytest

from lahar.domain.errors import LaharError
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.replay.core.releases import LOST_PREEMPTORS, UNKNOWN_RELEASE, named_release


def sign(earliest=None, latest=None):
    return ReleaseIdentified(occurred_at=0, earliest=earliest, latest=latest)


def test_each_sign_narrows_the_release():
    assert str(UNKNOWN_RELEASE.narrowed(sign(latest="1.12"))) == "Volcano 1.12 or earlier"
    assert str(UNKNOWN_RELEASE.narrowed(sign("1.7", "1.12")).narrowed(sign("1.8"))) == "Volcano 1.8 to 1.12"


def test_a_sign_that_contradicts_the_rest_is_an_upgrade():
    assert str(UNKNOWN_RELEASE.narrowed(sign("1.7", "1.8")).narrowed(sign("1.15", "1.15"))) == "Volcano 1.15"


@pytest.mark.parametrize(
    ("version", "is_affected"),
    [("1.2", False), ("v1.8.2", True), ("1.12", True), ("1.12.4", False), ("1.13.2", True), ("1.15.1", False)],
)
def test_lost_preemptors_were_fixed_on_each_branch(version, is_affected):
    assert LOST_PREEMPTORS.may_affect(named_release(version)) == is_affected


def test_a_range_is_rerun_as_its_newest_release_and_lists_each_behaviour_once():
    release = UNKNOWN_RELEASE.narrowed(sign("1.12", "1.13"))
    assert release.behaviour.release == "1.13.3"
    assert [each.release for each in release.behaviours()] == ["1.13.3", "1.13.0", "1.12.4"]
    assert UNKNOWN_RELEASE.behaviour.flags == ()


def test_a_version_that_is_none_is_refused():
    with pytest.raises(LaharError, match="'latest' is not a Volcano release"):
        named_release("latest")
