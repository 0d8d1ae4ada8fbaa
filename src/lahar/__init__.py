"""An event-sourced batch scheduler that speaks Volcano's API, and a flight recorder for Volcano clusters.

The names in __init__.pyi are loaded on first use, so that importing any one module does not load them all.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
