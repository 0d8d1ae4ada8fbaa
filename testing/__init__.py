"""Property-test a scheduler config, a plugin or an invariant, and keep an incident as a test.

The names in __init__.pyi are imported on first use, so that the builders and the assertions do not load Hypothesis.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
