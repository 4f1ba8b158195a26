"""The user's files that a study was made from, and the refusal to write over them."""

import glob
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from harness.config import DataConfig
from harness.errors import ConfigError
from harness.files import portable
from harness.io.paths import beside_the_data, relocated
from harness.records import migrations
from harness.report.tables import TABLES
from harness.study.workspace import StudyFolder
from harness.tracking.location import artifact_folder, sqlite_file


def note_inputs(study: StudyFolder, sources: Iterable[str | Path | None]) -> None:
    """Files, folders or globs. Those in the project move with it."""
    noted = (portable(Path(source), study.workspace.root) for source in sources if source)
    study.record.inputs = list(dict.fromkeys([*study.record.inputs, *noted]))


def located_input(study: StudyFolder, source: str) -> str:
    """An absolute path that leads nowhere may have moved with the project: then the longest tail that is there."""
    root, path = study.workspace.root, Path(source).expanduser()
    tails = [str(root.joinpath(*path.parts[start:])) for start in range(len(path.parts))] if path.is_absolute() else []
    return next((tail for tail in tails if any(_files(tail))), str(root / path))


def located_data(study: StudyFolder) -> DataConfig:
    """Its data settings, with each file where it is now."""
    return relocated(study.config.data, partial(located_input, study))


def data_inputs(study: StudyFolder) -> list[str]:
    config = located_data(study)
    return [*filter(None, [config.path]), *beside_the_data(config)]


def check_output(out: Path, study: StudyFolder, also_read: Iterable[str] = ()) -> None:
    """Refuse a path that holds an input of the study or of this command, or that the harness stores things in."""
    workspace, config = study.workspace, study.config
    place, stores = out.resolve(), [workspace.sweeps, workspace.snapshots]
    if database := sqlite_file(str(workspace.tracking(config.tracking).uri)):
        stores += [database, artifact_folder(database)]
    is_table = place.suffix == ".csv" and place.name.partition(".")[0] in TABLES
    if any(place.is_relative_to(store.resolve()) for store in stores) or (
        is_table and place.parent.parent == workspace.reports.resolve()
    ):
        raise ConfigError(f"out={out} is among the files that a sweep stores. Choose another file.")
    if out.exists():
        own = [*study.record.inputs, *migrations.inputs_in(study.record.commands)]
        sources = [*data_inputs(study), *(located_input(study, source) for source in own if source), *also_read]
        if any(out.samefile(file) for source in sources for file in _files(source)):
            raise ConfigError(f"out={out} is an input of {study.name} or of this command. Choose another file.")


def _files(source: str) -> Iterator[Path]:
    given = Path(source).expanduser()
    for path in [given] if given.exists() else map(Path, glob.glob(str(given))):  # noqa: PTH207
        yield from filter(Path.is_file, [path, *path.rglob("*")])
