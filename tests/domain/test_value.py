"""Values are compared and copied as pydantic's models are."""

from functools import cached_property

import pytest
from pydantic import BaseModel

from lahar.domain.value import Value


class Size(Value):
    gpus: int

    @cached_property
    def doubled(self) -> int:
        return 2 * self.gpus


class OtherSize(Size):
    pass


def test_only_the_type_and_the_fields_count():
    used, unused = Size(gpus=1), Size(gpus=1)
    assert used.doubled == 2
    assert (used, unused, hash(used)) == (unused, used, hash(unused))
    assert all(used != other != unused for other in (Size(gpus=2), OtherSize(gpus=1), {"gpus": 1}, None))


class Open(Value, extra="allow"):
    gpus: int = 0


def test_fields_that_are_not_declared_count_where_they_are_allowed():
    assert Open(cards=1) == Open(cards=1) != Open(cards=2)
    assert Open(cards=1).model_copy(update={"gpus": 2}) == Open(cards=1, gpus=2)


class Request(Value):
    cpu: int = 0
    gpus: int = 0


@pytest.mark.parametrize("update", [{}, {"cpu": 2}, {"gpus": 2}])
def test_a_copy_is_what_pydantic_makes_and_leaves_the_original_alone(update):
    original = Request(cpu=1)
    assert (
        original.model_copy(update=update).__getstate__()
        == BaseModel.model_copy(original, update=update).__getstate__()
    )
    assert original.__getstate__() == Request(cpu=1).__getstate__()
