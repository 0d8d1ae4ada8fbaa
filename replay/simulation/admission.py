"""Has moved to `lahar.domain.admission`."""

from lahar.domain.admission import admitted, priority_class

__all__ = ["admitted", "priority_class"]
