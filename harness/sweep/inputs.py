"""The user's files that a study was made from, and the refusal to write over them."""

import glob
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.config import Config, parse
from harness.data.loading import SNAPSHOTS
from harness.errors import ConfigError
from harness.files import REPORTS, portable
from harness.records.study import SWEEPS, Study
from harness.records.summary import TABLES
from harness.tracking.location import artifact_folder, sqlite_file, tracking_uri


def note_inputs(study: Study, sources: Iterable[str | Path | None]) -> None:
    """Files, folders or globs. Those within the project are still found after it moves."""
    study.inputs = list(dict.fromkeys([*study.inputs, *(portable(Path(source)) for source in sources if source)]))


def input_files(study: Study) -> list[Path]:
    """Those that exist now."""
    data = parse(Config, study.config).data
    sources = filter(None, [data.path, data.judgments, *study.inputs, *_named_in(study.commands)])
    return list(dict.fromkeys(file for source in sources for file in _files(after_move(source))))


def after_move(source: str) -> str:
    """An absolute path that leads nowhere may have moved with the project: then the longest tail that is here."""
    path = Path(source)
    tails = [str(Path(*path.parts[start:])) for start in range(len(path.parts))] if path.is_absolute() else []
    return next((tail for tail in tails if any(_files(tail))), source)


def check_output(out: Path, study: Study, also_read: Iterable[str] = ()) -> None:
    """Refuse a path that holds an input of the study or of this command, or that the harness stores things in."""
    place, stores = out.resolve(), [SWEEPS, SNAPSHOTS]
    if database := sqlite_file(tracking_uri(parse(Config, study.config).tracking)):
        stores += [database, artifact_folder(database)]
    is_table = place.suffix == ".csv" and place.name.partition(".")[0] in TABLES
    if any(place.is_relative_to(store.resolve()) for store in stores) or (
        is_table and place.parent.parent == REPORTS.resolve()
    ):
        raise ConfigError(f"out={out} is among the files that a sweep stores. Choose another file.")
    if out.exists():
        inputs = [*input_files(study), *(file for source in also_read for file in _files(source))]
        if any(map(out.samefile, inputs)):
            raise ConfigError(f"out={out} is an input of {study.name} or of this command. Choose another file.")


def _named_in(commands: Iterable[str]) -> Iterator[str]:
    """Release 0.1.0 noted run files and returned judgments only in its commands."""
    for words in map(shlex.split, commands):
        if words[3:4] == ["evaluate"]:
            yield from words[4:]
        yield from (word.partition("=")[2] for word in words if word.lstrip("+").startswith("judgments="))


def _files(source: str) -> Iterator[Path]:
    given = Path(source).expanduser()
    for path in [given] if given.exists() else map(Path, glob.glob(str(given))):  # noqa: PTH207
        yield from filter(Path.is_file, [path, *path.rglob("*")])
