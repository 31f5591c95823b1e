"""The panel of models that stands in for people when metamers are to be recognised."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from seealike.benchmarks.job import Job
from seealike.core.errors import SeealikeError, describe
from seealike.core.records import Result, Subject
from seealike.store.files import DiskError
from seealike.store.store import Store

SEATS = 3
# The first three sit; the rest are the reserve, in order. No two are of one family.
CANDIDATES = (
    "convnext_tiny.fb_in1k",
    "swin_tiny_patch4_window7_224.ms_in1k",
    "densenet121.tv_in1k",
    "efficientnet_b0.ra_in1k",
    "vit_small_patch16_224.augreg_in21k_ft_in1k",
    "inception_v3.tv_in1k",
    "mobilenetv3_large_100.ra_in1k",
    "resnet50.a1_in1k",
    "vgg16.tv_in1k",
)
LISTENERS = (
    "facebook/wav2vec2-base-960h",
    "openai/whisper-small",
    "openai/whisper-base",
    "openai/whisper-base.en",
    "openai/whisper-tiny",
    "facebook/hubert-large-ls960-ft",
    "openai/whisper-small.en",
)


def _for(result: Result, candidates: Sequence[str]) -> Sequence[str]:
    """Unless others are named, speech models hear the metamers of sounds."""
    return LISTENERS if candidates == CANDIDATES and result.data.modality == "audio" else candidates


def is_ranked(candidate: Subject, ranked: Sequence[Subject]) -> bool:
    """Whether a ranked model has this one's name or weights, or shares a large tensor with it."""
    return any(
        candidate.name == other.name
        or (candidate.weights and candidate.weights == other.weights)
        or set(candidate.marks) & set(other.marks)
        for other in ranked
    )


def seated(candidates: Sequence[str], result: Result, ranked: Sequence[Subject]) -> list[str]:
    """The first candidates that are not themselves being ranked."""
    met: Mapping[str, dict] = result.notes.get("observers", {})
    subjects = [Subject(**met.get(name, {"name": name})) for name in _for(result, candidates)]
    return [subject.name for subject in subjects if not is_ranked(subject, ranked)][:SEATS]


def stimuli_of(result: Result, rows: pd.DataFrame) -> pd.DataFrame:
    """What observers see of one model, as its own trials: the sources and accepted metamers."""
    natural = rows.drop_duplicates("item").assign(condition="natural", generator="", stage="")
    natural = natural.assign(stimulus=natural["source"], answer=natural["source_answer"])
    metamers = rows[rows["accepted"]]
    metamers = metamers.assign(condition=metamers["stage"], generator=result.subject.name)
    both = pd.concat([natural, metamers], ignore_index=True)
    columns = ["stimulus", "item", "condition", "generator", "stage", "target"]
    return both[columns].assign(observer=result.subject.name, response=both["answer"])


def _responses(job: Job, stimuli: Sequence[str], version: int) -> pd.Series:
    """The observer's answer to each saved file, by the metamer paper's largest-logit rule."""

    def compute(keys: list[str]) -> pd.DataFrame:
        logits = job.engine.logits(map(job.store.stimulus, keys))
        return pd.DataFrame({"unit": keys, "response": job.readout.decide(logits, "max")})

    task = job.task("recognition", version, job.data.space)
    rows = job.rows("observing", task, stimuli, compute, chunk=256, key=str, fetch=str)
    return rows.set_index("unit")["response"]


def convene(
    candidates: Sequence[str], results: list[Result], store: Store, start: Callable[[str], Job]
) -> None:
    """Have one panel answer for all the models of a ranking, and store its trials with each."""
    ranked = [result.subject for result in results]
    shown = [stimuli_of(result, store.tables(result)["measures"]) for result in results]
    stimuli = list(dict.fromkeys(key for table in shown for key in table["stimulus"]))
    met: dict[str, dict] = {}
    trials: dict[str, list[pd.DataFrame]] = {}
    for name in _for(results[0], candidates):
        if len(trials) == SEATS or is_ranked(Subject(name=name), ranked):
            continue
        try:
            job = start(name)
            subject = job.engine.model.subject
            met[name] = subject.model_dump(include={"name", "key", "weights", "marks"})
            if not is_ranked(subject, ranked):
                answers = _responses(job, stimuli, results[0].version)
                trials[name] = [
                    job.trials(table.assign(response=table["stimulus"].map(answers)))
                    for table in shown
                ]
        except DiskError:
            raise
        except Exception as error:
            raise SeealikeError(
                f"The metamers are stored, but the observer {name} could not answer. "
                f"{describe(error)} Repeat the run, or name other observers in metamers.panel."
            ) from error
    if len(trials) < SEATS:
        raise SeealikeError(
            f"The panel needs {SEATS} observers that are not being ranked, and metamers.panel has "
            f"{len(trials)}. Add more to it; the metamers are stored."
        )
    for result, parts in zip(results, zip(*trials.values(), strict=True), strict=True):
        noted = result.model_copy(update={"notes": result.notes | {"observers": met}})
        store.save_result(noted, {"trials": pd.concat(parts, ignore_index=True)})
