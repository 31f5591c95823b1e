"""From what a caller names as models to specs and wrapped modules."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from seealike.core.errors import SeealikeError
from seealike.models import registry
from seealike.models.model import Model
from seealike.models.spec import ModelSpec


def select_model(model: Any, options: Mapping[str, Any]) -> ModelSpec | Model:
    if len(chosen := select_models(model, options)) != 1:
        raise SeealikeError(f"This takes one model, and {model} has {len(chosen)}.")
    return chosen[0]


def select_models(models: Any, options: Mapping[str, Any]) -> list[ModelSpec | Model]:
    """`models` is one model, a list of them, or a dictionary from names to them.

    `options` are `ModelSpec` fields. They go to the models that the caller built or trained, or,
    if there is none, to all.
    """
    if isinstance(models, str | Path | ModelSpec | nn.Module):
        models = [models]
    pairs = models.items() if isinstance(models, Mapping) else [("", model) for model in models]
    found: list[tuple[str, Any]] = []
    for name, model in pairs:
        if isinstance(model, str | Path):
            found += [(name, spec) for spec in registry.expand(str(model))]
        elif isinstance(model, ModelSpec | nn.Module):
            found.append((name, model))
        else:
            raise SeealikeError(
                f"A model is a name or a torch.nn.Module, not {type(model).__name__}."
            )

    def is_own(model: Any) -> bool:
        return bool(model.code or model.checkpoint) if isinstance(model, ModelSpec) else True

    any_own = any(is_own(model) for _, model in found)
    selected: list[ModelSpec | Model] = []
    for name, model in found:
        fields = dict(options if is_own(model) or not any_own else {})
        fields |= {"name": name} if name else {}
        if isinstance(model, ModelSpec):
            model = registry.amend(model, fields)
        elif isinstance(model, Model):  # wrapped anew, since it may have changed since loading
            declared = model.spec.model_copy(update={"source": "", "checkpoint": None})
            model = Model(model.net, **declared.updated(fields))
        else:
            model = Model(model, **fields)
        if model not in selected:
            selected.append(model)

    names = Counter(m.name if isinstance(m, ModelSpec) else m.spec.name for m in selected)
    if twice := [name for name, count in names.items() if count > 1]:
        raise SeealikeError(
            f"Two different models are called '{twice[0]}'. Give each its own `name`; in Python, "
            "pass a dictionary from names to models."
        )
    return selected
