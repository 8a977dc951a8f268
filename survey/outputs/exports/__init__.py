"""Files for the field, made on request from an output folder."""

import sys
from types import ModuleType

try:
    import reportlab  # noqa: F401
except OSError:
    # Without this module it looks in the user's home, and fails where a service's account may not look there.
    sys.modules["reportlab_mods"] = ModuleType("reportlab_mods")
