"""From a protocol and stored stimuli to a study folder that needs nothing else."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seealike.core.errors import SeealikeError, suggest
from seealike.core.settings import read_toml
from seealike.core.study import Study
from seealike.core.tasks import TASKS, AnyProtocol, Selection, task_of
from seealike.core.text import read_text
from seealike.human_studies.plan_concepts import plan_concepts
from seealike.human_studies.plan_items import plan_items
from seealike.human_studies.texts import PRESETS, Texts, preset_texts
from seealike.store.files import write_atomic
from seealike.store.sessions import StudyFolder
from seealike.store.stimuli import Stimuli
from seealike.store.store import Store


def load_protocol(source: Path | str, overrides: Mapping[str, Any]) -> tuple[AnyProtocol, Path]:
    """A preset or a file, and its texts. A file may start from a `preset`, and name its `texts`."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*[0-9]*.toml"))}
    path = presets.get(str(source), Path(source).expanduser())
    if not path.is_file():
        hint = suggest(str(source), presets)
        raise SeealikeError(
            f"No protocol '{source}'.{hint} Give {', '.join(presets)} or a TOML file."
        )
    values = read_toml(path)
    for key in ("texts", "practice_data"):
        if values.get(key):
            values[key] = str(path.parent / Path(str(values[key])).expanduser())
    values |= overrides
    if (preset := values.pop("preset", None)) is not None:
        if preset not in presets:
            raise SeealikeError(f"{path}: the presets are {', '.join(presets)}.")
        values = read_toml(presets[preset]) | values
    if (task := str(task_of(values)).lower()) not in TASKS:
        raise SeealikeError(f"{path}: the tasks are {', '.join(TASKS)}.")
    texts = Path(values.pop("texts", preset_texts(task)))
    return TASKS[task].parse(values, str(source)), texts


def plan(
    protocol: Path | str,
    stimuli: Path | str,
    out: Path | str,
    *,
    benchmark: str = "",
    models: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Study:
    """Write a study folder. `stimuli` is a results folder, or a folder of images."""
    out, (rules, texts) = Path(out), load_protocol(protocol, settings or {})
    if any(out.glob("sessions/*/session.json")):
        raise SeealikeError(f"{out} already has sessions. Plan into a new folder.")
    font = Texts(texts, rules).font
    if texts.parent == PRESETS and (out / "texts.toml").exists():
        Texts(out / "texts.toml", rules)  # it is kept, so it must suit this task
    if isinstance(rules, Selection):
        study = plan_concepts(rules, Store(stimuli), models, Stimuli(out))
    else:
        study = plan_items(rules, Path(stimuli), benchmark, models, Stimuli(out))
    if texts.parent != PRESETS or not (out / "texts.toml").exists():  # spare an edited copy
        write_atomic(out / "texts.toml", read_text(texts).encode())
    if font.is_relative_to(texts.parent):
        write_atomic(out / font.relative_to(texts.parent), font.read_bytes())
    StudyFolder.create(out, study)
    return study
