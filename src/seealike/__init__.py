"""Measure how far neural networks perceive as people do.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seealike.api import Results as Results
    from seealike.api import check as check
    from seealike.api import leaderboard as leaderboard
    from seealike.api import make_metamers as make_metamers
    from seealike.api import run as run
    from seealike.core.errors import SeealikeError as SeealikeError
    from seealike.models.loading import load_model as load_model
    from seealike.models.model import Model as Model
    from seealike.models.registry import list_models as list_models
    from seealike.models.spec import ModelSpec as ModelSpec

_HOMES = {
    **dict.fromkeys(("Results", "check", "leaderboard", "make_metamers", "run"), "api"),
    "SeealikeError": "core.errors",
    "load_model": "models.loading",
    "Model": "models.model",
    "list_models": "models.registry",
    "ModelSpec": "models.spec",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seealike' has no attribute '{name}'")
    return getattr(import_module(f"seealike.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
