"""Telling, without loading a model, that a run would only repeat the last one.

A receipt never finds a result. It says that the request, the code, the models' files and the
results folder are all as a finished run left them. If anything differs, the run takes its usual
course, and finds its work by the weights.
"""

import json
import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from seealike.benchmarks import BUILT_IN, available
from seealike.core.keys import digest
from seealike.core.records import Result
from seealike.models.origins import Origins, hub_cache, stamp
from seealike.models.registry import registry
from seealike.models.spec import ModelSpec
from seealike.stimuli.sets import StimulusSet
from seealike.store.files import write_atomic
from seealike.store.store import Store

PACKAGE = Path(__file__).parents[1]
FOLDERS = ("manifests", "tables", "stimuli", "work")


class Receipt:
    def __init__(
        self,
        store: Store,
        blanks: Mapping[str, Result],
        data: StimulusSet,
        models: Sequence[object],
    ) -> None:
        self.store, self.path = store, store.root / "work" / "receipt.json"
        specs = [model for model in models if isinstance(model, ModelSpec)]
        ours = (n in BUILT_IN and available()[n].module.startswith("seealike.") for n in blanks)
        # A live module, or another package's benchmark, may depend on anything.
        self.possible = len(specs) == len(models) and all(ours)
        self.request = self.possible and digest(
            [blank.model_dump(mode="json", exclude={"started"}) for blank in blanks.values()],
            [spec.model_dump(mode="json") for spec in (*specs, *registry().values())],
            [item.id for item in data.items],
            [stamp(file) for file in sorted(PACKAGE.rglob("*.py"))],
            [version("torchvision"), str(hub_cache()), os.getenv("TORCH_HOME"), str(Path.cwd())],
        )

    def _contents(self, origins: Mapping[str, str]) -> dict[str, object]:
        folder = [stamp(self.store.root.absolute() / name, self.path.name) for name in FOLDERS]
        return {"request": self.request, "folder": folder, "origins": origins}

    def holds(self) -> bool:
        try:
            written = json.loads(self.path.read_bytes())
            if not self.possible or written["request"] != self.request:
                return False
            return written == self._contents({p: stamp(Path(p)) for p in written["origins"]})
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def write(self, origins: Origins, started: str) -> None:
        """After a run without problems, unless a later one has written to the folder meanwhile."""
        if self.possible and origins.complete:
            contents = self._contents(origins.stamps)
            if all(result.started <= started for result in self.store.results()):
                write_atomic(self.path, json.dumps(contents).encode())
