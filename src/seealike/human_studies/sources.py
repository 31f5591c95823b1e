"""The stimuli that a study can draw on: those of a results folder, or any folder of images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from seealike.benchmarks import benchmark_class
from seealike.benchmarks.base import Offer
from seealike.core.errors import SeealikeError, some, suggest
from seealike.core.keys import digest, digest_array
from seealike.core.labels import fold
from seealike.core.records import DataRecord, Result
from seealike.core.study import Stimulus
from seealike.stimuli.folders import load_images
from seealike.stimuli.model_vs_human import image_key
from seealike.stimuli.sets import StimulusSet
from seealike.store.current import current
from seealike.store.store import Store

INTACT = ("natural", "intact")
NEEDS = {
    "categories": "People answer with the 16 categories, so this study needs images that are "
    "labelled with those.",
    "words": "People type the word that they hear, so this study needs labelled recordings.",
}


@dataclass
class Source:
    benchmark: str
    offers: list[Offer]
    spare: list[Offer]  # intact photographs, for practice and screening
    demo: bool = False
    vocabulary: list[str] = field(default_factory=list)  # of recordings


def _require(task: str, data: StimulusSet | DataRecord) -> None:
    heard = data.modality == "audio" and data.space != "unlabelled"
    if not (heard if task == "words" else data.space == "categories16"):
        other = " For recordings, use the protocol feather2023_audio." * heard
        raise SeealikeError(f"{NEEDS[task]} Those of '{data.name}' are not.{other}")


def from_folder(path: Path | str, task: str) -> Source:
    """Folders other than the class's are conditions. Equal file names are one source image."""
    data = load_images(path)
    _require(task, data)
    offers = []
    for item in data.items:
        *folders, name = Path(item.name).parts
        others = [folder for folder in folders if fold(folder) != item.label]
        stimulus = Stimulus(
            key=digest_array(item.load()),
            target=item.label,
            item=digest(item.label, Path(image_key(name)).stem),
            condition=item.condition or "/".join(others) or "all",
        )
        offers.append(Offer(stimulus, item.load))
    return Source("", offers, [], data.is_sample, list(data.vocabulary))


def choose_conditions(usual: Mapping[str, bool], patterns: Sequence[str] | None) -> list[str]:
    """Those that match a pattern, and the intact one; or else those that are usual."""
    if patterns is None:
        return [name for name in usual if usual[name]]
    found = {p: [name for name in usual if p == name or fnmatchcase(name, p)] for p in patterns}
    for pattern in (pattern for pattern in found if not found[pattern]):
        raise SeealikeError(f"No condition matches '{pattern}'. There are: {some([*usual], 30)}.")
    return [name for name in usual if name in INTACT or any(name in f for f in found.values())]


def scored_results(store: Store, task: str) -> list[Result]:
    """Of the task's own modality, if the folder has both."""
    found = [r for r in current(store.results()) if r.status == "ok" and r.subject.kind == "model"]
    return [r for r in found if (r.data.modality == "audio") == (task == "words")] or found


def choose_results(
    store: Store, results: Sequence[Result], task: str, benchmark: str, models: Sequence[str]
) -> list[Result]:
    """The results of one benchmark whose stimuli suit the task."""
    kinds = {r.benchmark: benchmark_class(r.benchmark) for r in results}
    names = sorted(
        name for name, kind in kinds.items() if kind.human_headline and task in kind.tasks
    )
    if not names and task == "concepts":
        raise SeealikeError(f"{store.root} has no concepts. `seealike run -b concepts` finds them.")
    if not names:
        raise SeealikeError(
            f"{store.root} has no scored metamers, masking or scrambling. After `seealike "
            "metamers`, `seealike run -b metamers` with the same settings and folder scores those."
        )
    benchmark = benchmark or (
        "metamers" if "metamers" in names else "" if len(names) > 1 else names[0]
    )
    if benchmark not in names:
        raise SeealikeError(f"Choose the stimuli with -b: {store.root} has {', '.join(names)}.")
    chosen = {r.subject.name: r for r in results if r.benchmark == benchmark}
    for name in set(models) - set(chosen):
        raise SeealikeError(
            f"No model '{name}' has "
            f"{benchmark}.{suggest(name, chosen) or f' There are {some([*chosen])}.'}"
        )
    return [chosen[name] for name in sorted(set(models) or chosen)]


def from_results(store: Store, task: str, benchmark: str, models: Sequence[str]) -> Source:
    results = scored_results(store, task)
    picked = choose_results(store, results, task, benchmark, models)
    _require(task, data := picked[0].data)
    same = (data.space, data.vocabulary)
    clean = [
        r for r in results if r.benchmark == "clean" and (r.data.space, r.data.vocabulary) == same
    ][-1:]
    offers: dict[tuple[str, str], Offer] = {}
    spare: list[Offer] = []
    for result in (*picked, *clean):
        settings = benchmark_class(result.benchmark).parse(result.settings, result.benchmark)
        for offer in settings.offers(result, store.tables(result), store):
            if result.benchmark == "clean":
                spare.append(offer)
            else:  # a stimulus that several models saw is one, with the answers of all
                first = offers.setdefault((offer.stimulus.item, offer.stimulus.condition), offer)
                first.stimulus.answers |= offer.stimulus.answers
    return Source(
        picked[0].benchmark,
        list(offers.values()),
        spare,
        any(result.demo for result in picked),
        data.vocabulary,
    )
