"""Imported first, this loads LightGBM without its scikit-learn wrappers, which would take half a second.

It is for processes that are ours alone. In a user's own, those wrappers must stay.
"""

import sys

if "sklearn" not in sys.modules:
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    try:
        import lightgbm  # noqa: F401
    finally:
        del sys.modules["sklearn"]
