"""`seealike.explain`: one page that shows what a model's decisions rest on."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from seealike.analysis.pages import picture_uri, render_page
from seealike.benchmarks.concepts import TITLES
from seealike.benchmarks.job import Job
from seealike.core.errors import SeealikeError, some, suggest
from seealike.core.keys import digest_file
from seealike.core.labels import display
from seealike.core.text import csv_bytes
from seealike.methods.explainer import Explainer
from seealike.runner.explain import METHODS, ice
from seealike.runner.explain.request import Panel, Request, Shown
from seealike.runner.run import Run
from seealike.runner.selection import select_model
from seealike.runner.suite import Suite
from seealike.stimuli.folders import load_images
from seealike.stimuli.holdout import divide, find_label
from seealike.stimuli.images import problem_with
from seealike.stimuli.sets import Item, StimulusSet
from seealike.store.files import write_atomic
from seealike.store.store import Store

Paths = str | Path | Sequence[str | Path]
MOST_CLASSES, MOST_IMAGES, MOST_ROWS = 5, 100, 20


@dataclass(frozen=True)
class Explanation:
    """The page and, if it has concepts, its tables and the explainer's file."""

    page: Path
    panels: Sequence[Panel] = field(repr=False)
    explainer: Path | None = None
    weights: pd.DataFrame | None = field(default=None, repr=False)
    contributions: pd.DataFrame | None = field(default=None, repr=False)
    fidelity: pd.DataFrame | None = field(default=None, repr=False)


def explain(
    model: Any,
    labels: str | Sequence[str] = (),
    *,
    data: str | Path | None = None,
    images: Paths = (),
    methods: str | Sequence[str] = (),
    explainer: str | Path | None = None,
    stage: str | None = None,
    reducer: str | None = None,
    concepts: int | None = None,
    prototypes: int | None = None,
    seed: int = 0,
    out: str | Path = "explanation",
    device: str | None = None,
    batch: int | None = None,
    **model_options: Any,
) -> Explanation:
    """Write `explanation.html` into `out`, for one class or a few contrasted `labels`.

    Concepts are fitted on those classes' images in `data`, or come from a saved `explainer`.
    `images` are files to explain; by default, one held-out image of each class.
    """
    given = {"stage": stage, "reducer": reducer, "concepts": concepts, "prototypes": prototypes}
    given = {name: value for name, value in given.items() if value is not None}
    fit, classes, files = ice.Fit.parse(given, "explain"), _several(labels), _files(images)
    methods = _methods(_several(methods), bool(data or explainer or given))
    if explainer and (given or classes):
        raise SeealikeError("A saved explainer has its own classes, stage and concepts.")
    if not (data or explainer or (files and "ice" not in methods)):
        raise SeealikeError("Give --data, a saved --explainer, or just an --image for its maps.")
    source = load_images(data) if data else StimulusSet("", "own", ())
    if source.space == "unlabelled":
        raise SeealikeError(f"The images in {data} have no labels. Put them in class folders.")
    labels = [find_label(source.labels, name, source.name) for name in classes] if data else []

    with tempfile.TemporaryDirectory() as scratch, torch.inference_mode(False):
        run = Run(Suite(seed=seed), (), source, Store(scratch, create=True), device, batch)
        job = run.start(select_model(model, model_options))
        if "audio" in (job.engine.model.spec.modality, source.modality):
            raise SeealikeError("Explanations are of images, and of models that take images.")
        fitted = Explainer.load(Path(explainer), job.engine) if explainer else None
        if fitted:
            labels = list(fitted.about.outputs)
        elif data:
            labels = list(dict.fromkeys(labels or _default_classes(job, files)))
        else:
            labels = [find_label(job.readout.members, name, job.name) for name in classes]
        if len(labels) > MOST_CLASSES:
            names = some(sorted(map(display, labels)), 12)
            raise SeealikeError(f"Choose 1 to {MOST_CLASSES} classes with --class, among {names}.")

        candidates = source.items
        if "ice" in methods and not fitted:
            divisions = list(divide(source, labels).values())
            fitted = fit.explainer(job, divisions)
            candidates = tuple(item for division in divisions for item in division.held)
        firsts = {item.label: item for item in reversed(candidates)}
        items = files or [firsts[label] for label in labels if label in firsts]
        request = Request(job, labels, [_shown(job, item, labels, fitted) for item in items])
        panels = [
            panel
            for method in METHODS
            if method in methods and request.shown
            for panel in import_module(f"seealike.runner.explain.{method}").panels(request)
        ]
        if not (panels or fitted):
            raise SeealikeError(f"{' and '.join(methods)} cannot explain a model like {job.name}.")
        return _write(request, fitted if "ice" in methods else None, panels, Path(out))


def _several(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | Path) else list(values)


def _methods(asked: list[str], with_concepts: bool) -> list[str]:
    known = ("ice", *METHODS)
    for name in set(asked := [name.lower() for name in asked]) - set(known):
        hint = suggest(name, known) or f" There are {', '.join(known)}."
        raise SeealikeError(f"There is no method '{name}'.{hint}")
    return asked or list(known if with_concepts else METHODS)


def _files(images: Paths) -> list[Item]:
    paths = [Path(image).expanduser() for image in _several(images)]
    if len(paths) > MOST_IMAGES:
        raise SeealikeError(f"One page explains up to {MOST_IMAGES} images, not {len(paths)}.")
    if broken := [f"  {path}: {problem}" for path in paths if (problem := problem_with(path))]:
        raise SeealikeError("These files cannot be read:\n" + "\n".join(broken))
    return [Item(path.as_posix(), path, digest_file(path), "") for path in paths]


def _default_classes(job: Job, files: Sequence[Item]) -> list[str]:
    """What the model takes the given images for, or else all that the data set has."""
    if not files:
        return sorted(job.data.labels)
    answers = job.readout.decide(job.engine.logits(item.pixels() for item in files)).tolist()
    for item, answer in zip(files, answers, strict=True):
        if answer not in job.data.labels:
            raise SeealikeError(
                f"The model takes {item.name} for '{display(answer)}', which {job.data.name} does "
                "not have. Name a class with --class."
            )
    return answers


def _shown(job: Job, item: Item, labels: Sequence[str], fitted: Explainer | None) -> Shown:
    logits = job.engine.logits([item.pixels()])
    answer = str(job.readout.decide(logits)[0])
    if fitted:
        return Shown(item.name, item.pixels(), logits[0], answer, fitted.about.outputs)
    outputs = {label: job.readout.output_for(label, logits[0]) for label in labels or [answer]}
    return Shown(item.name, item.pixels(), logits[0], answer, outputs)


def _write(
    request: Request, fitted: Explainer | None, panels: list[Panel], out: Path
) -> Explanation:
    page, names = out / "explanation.html", " and ".join(map(display, request.classes))
    values: dict[str, Any] = {"about": None, "strips": [], "weights": {}, "accounts": []}
    tables, saved = {}, None
    if fitted:
        about, accounts = fitted.about, list(ice.accounts(fitted, request.shown))
        tables = {
            "weights": ice.weights_table(fitted),
            "contributions": ice.contributions_table(accounts),
            "fidelity": pd.DataFrame({"class": c, **dict(f)} for c, f in about.fidelity.items()),
        }
        fitted.save(saved := out / "explainer.safetensors")
        for name, table in tables.items():
            write_atomic(out / f"{name}.csv", csv_bytes(table))
        gapped = np.pad(fitted.prototypes, [(0, 0)] * 3 + [(0, 8), (0, 0)], constant_values=255)
        strips, outputs = [np.hstack(row) for row in gapped], request.job.engine.model.classes
        values = {
            "about": about,
            "reducer": TITLES[about.reducer],
            "output_names": {c: display(outputs[index]) for c, index in about.outputs.items()},
            "strips": [picture_uri(strip, lossless=False) for strip in strips],
            "strip_size": strips[0].shape[1::-1],
            "weights": {
                label: rows.set_index("concept")["weight"][:MOST_ROWS].to_dict()
                for label, rows in tables["weights"].groupby("class", sort=False)
            },
            "accounts": accounts,
        }
    title = f"How {request.job.name} sees {names or 'these images'}"
    uri = partial(picture_uri, lossless=False)
    html = render_page(
        "explanation.html", title=title, panels=panels, display=display, uri=uri, **values
    )
    write_atomic(page, html)
    return Explanation(page, panels, saved, **tables)
