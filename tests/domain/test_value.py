"""Values are equal when their types and fields are."""

from functools import cached_property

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
