"""Measure how far neural networks perceive as people do.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seealike.analysis import figures as figures
    from seealike.analysis.recognition import Recognition as Recognition
    from seealike.analysis.recognition import read_matrix as read_matrix
    from seealike.analysis.report.compare import compare as compare
    from seealike.api import Results as Results
    from seealike.api import check as check
    from seealike.api import leaderboard as leaderboard
    from seealike.api import load_results as load_results
    from seealike.api import make_metamers as make_metamers
    from seealike.api import run as run
    from seealike.benchmarks.brain import predict_voxels as predict_voxels
    from seealike.core.errors import SeealikeError as SeealikeError
    from seealike.explanations import explain as explain
    from seealike.methods.evidence import evidence_maps as evidence_maps
    from seealike.models.loading import load_model as load_model
    from seealike.models.model import Model as Model
    from seealike.models.registry import list_models as list_models
    from seealike.models.spec import ModelSpec as ModelSpec
    from seealike.runner.train import train as train
    from seealike.stats.power import Power as Power
    from seealike.stimuli.download import download as download
    from seealike.stimuli.folders import load_images as load_images

_HOMES = {
    **dict.fromkeys(
        ("Results", "check", "leaderboard", "load_results", "make_metamers", "run"), "api"
    ),
    **dict.fromkeys(("Recognition", "read_matrix"), "analysis.recognition"),
    "compare": "analysis.report.compare",
    "explain": "explanations",
    "evidence_maps": "methods.evidence",
    "train": "runner.train",
    "predict_voxels": "benchmarks.brain",
    "download": "stimuli.download",
    "load_images": "stimuli.folders",
    "Power": "stats.power",
    "SeealikeError": "core.errors",
    "load_model": "models.loading",
    "Model": "models.model",
    "list_models": "models.registry",
    "ModelSpec": "models.spec",
}
_MODULES = {"figures": "analysis.figures", "study": "study"}
__all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"seealike.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'seealike' has no attribute '{name}'")
    return getattr(import_module(f"seealike.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
