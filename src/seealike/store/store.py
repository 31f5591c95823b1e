"""A results folder. docs/results.md describes its format.

Every file is named by its content or by what it was computed from, and appears whole or not at
all. So runs can be killed, and folders merge by copying.
"""

import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from seealike.core.errors import SeealikeError
from seealike.core.keys import digest, digest_bytes
from seealike.core.progress import log
from seealike.core.records import Result
from seealike.core.seals import seal_json, unseal_json
from seealike.store.files import Damaged, write_atomic
from seealike.store.stimuli import Stimuli

FORMAT = 1
WAITING = ".waiting.json"  # ends the manifest of a result whose shards are not all in
Tables = dict[str, pd.DataFrame]


def _write_table(folder: Path, table: pd.DataFrame) -> str:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pandas(table, preserve_index=False), sink)
    data = sink.getvalue().to_pybytes()
    key = digest_bytes(data)
    write_atomic(folder / f"{key}.parquet", data)
    return key


def _read_table(path: Path) -> pd.DataFrame:
    data = path.read_bytes() if path.is_file() else b""
    if digest_bytes(data) != path.stem:
        raise Damaged(path)
    return (
        pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).to_pandas(use_threads=False)
    )


def _read_manifest(path: Path) -> Result:
    result = Result.model_validate(unseal_json(path.read_bytes()))
    settings = result.settings
    fast = result.benchmark == "metamers" and settings.get("protocol") == "fast"
    if fast and "schedule" not in settings:  # written by 0.1 or 0.2, whose `fast` was this rule
        momentum = 0.9 if settings.get("momentum") is None else settings["momentum"]
        settings |= {"schedule": "halving", "momentum": momentum}
    return result


class Store(Stimuli):
    def __init__(self, root: Path | str, create: bool = False) -> None:
        super().__init__(root)
        marker = self.root / "seealike.json"
        if not marker.is_file():
            if not create:
                raise SeealikeError(f"{root} is not a results folder. `seealike run` makes one.")
            write_atomic(marker, json.dumps({"format": FORMAT}).encode())
        try:
            found = int(json.loads(marker.read_bytes())["format"])
        except (ValueError, KeyError, TypeError):
            raise SeealikeError(f"{marker} is damaged. Delete it and repeat the run.") from None
        if found > FORMAT:
            raise SeealikeError(f"{root} has format {found}: upgrade seealike to open it.")

    def add_rows(self, task: str, rows: pd.DataFrame) -> None:
        """Keep one finished chunk of a task."""
        _write_table(self.root / "work" / task, rows)

    def rows(self, task: str) -> list[pd.DataFrame]:
        """The finished chunks of a task."""
        chunks = []
        for path in sorted((self.root / "work" / task).glob("[!.]*.parquet")):
            try:
                chunks.append(_read_table(path))
            except Damaged:
                log.warning("%s is damaged; computing its rows again.", path)
                path.unlink(missing_ok=True)
        return chunks

    def checkpoint(self, key: str) -> "Checkpoint":
        return Checkpoint(self.root / "work" / f"{key}.npz")

    def save_result(self, result: Result, tables: Tables) -> Result:
        """Write the tables, then the manifest that makes them count."""
        keys = {name: _write_table(self.root / "tables", table) for name, table in tables.items()}
        result = result.model_copy(update={"tables": result.tables | keys})
        name = digest(result.subject.name, result.subject.key, result.protocol)
        path = self.root / "manifests" / f"{result.benchmark}-{name}.json"
        if result.status == "incomplete":
            # Under its own name, so that no shard and no merge can put it over a finished one.
            path = path.with_suffix(WAITING)
        with suppress(OSError, ValueError):
            # Rows that were only looked up keep the record of the device that computed them.
            old = _read_manifest(path)
            if result.tables and result.tables.items() <= old.tables.items():
                device = {key: old.provenance[key] for key in old.provenance.keys() & {"device"}}
                result = result.model_copy(update={"provenance": result.provenance | device})
        write_atomic(path, seal_json(result.model_dump_json(), indent=1))
        return result

    def results(self) -> list[Result]:
        """Every manifest, oldest run first."""
        results = []
        for path in sorted((self.root / "manifests").glob("[!.]*.json")):
            if path.name.endswith(WAITING) and path.with_suffix("").with_suffix(".json").exists():
                continue
            try:
                results.append(_read_manifest(path))
            except ValueError:
                log.warning("%s is damaged and left out. Repeat its run to restore it.", path)
        return sorted(results, key=lambda result: result.started)

    def tables(self, result: Result) -> Tables:
        folder = self.root / "tables"
        return {name: _read_table(folder / f"{key}.parquet") for name, key in result.tables.items()}


class Checkpoint:
    """The arrays from which an unfinished optimisation carries on."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def load(self) -> dict[str, np.ndarray]:
        try:
            data = self.path.read_bytes()
            if zipfile.ZipFile(io.BytesIO(data)).testzip():
                raise Damaged(self.path)
            return dict(np.load(io.BytesIO(data)))
        except FileNotFoundError:
            return {}
        except Exception:  # a parser may raise anything at a damaged file
            log.warning("%s is damaged; starting that batch again.", self.path)
            return {}

    def save(self, arrays: dict[str, np.ndarray]) -> None:
        file = io.BytesIO()
        np.savez(file, **arrays)  # type: ignore[arg-type]
        write_atomic(self.path, file.getvalue())

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
