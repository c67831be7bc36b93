"""The first step of a table's job: inherit the settings, read the file and prepare the search."""

from dataclasses import dataclass, replace

from tuner.errors import InputError, blaming
from tuner.models.families.family import Family
from tuner.models.scorers import Scorer
from tuner.tables.reading.grid import Source
from tuner.tables.table import TableFile
from tuner.tuning.finished import FinishedJob
from tuner.tuning.prepare import prepare
from tuner.tuning.prepared import Prepared
from tuner.tuning.renewal import inherited_settings
from tuner.tuning.settings import TuneSettings


@dataclass(frozen=True)
class UnreadFile:
    """A table's file that has not been read yet, with the reading options that the user gave."""

    name: str
    source: Source


@dataclass(frozen=True)
class PreparedRequest:
    """A request that passed every check, with the settings that it inherited filled in."""

    settings: TuneSettings
    file: TableFile
    prepared: Prepared
    test: UnreadFile | None = None


def prepare_request(
    file: UnreadFile | TableFile,
    settings: TuneSettings,
    earlier: FinishedJob | None = None,
    own_family: Family | None = None,
    scorer: Scorer | None = None,
    test: UnreadFile | None = None,
) -> PreparedRequest:
    """Check a request against its table. Bad input raises before anything is stored or fitted.

    Settings that the user left out are taken from the `earlier` job, and so are the reading
    options of an unread file. An uploaded table was read when it came, and is used as it is.
    An unread file's options hold for its `test` file too.
    """
    if test:
        if not settings.verdict:
            with blaming("verdict"):
                raise InputError("A test file is for the verdict, so that cannot be switched off.")
        settings = settings.model_copy(update={"verdict": True})  # whatever an earlier job had
    if earlier:
        with blaming("from_job"):
            settings = inherited_settings(earlier, settings)
    if isinstance(file, UnreadFile):
        reading = file.source.options
        if earlier:
            reading = earlier.file.source.options.for_a_later_file(reading)
        file = TableFile.read(file.name, replace(file.source, options=reading), settings.unused)
        test = test and UnreadFile(
            test.name, Source(test.source.content, reading.for_a_test_file())
        )
    prepared = prepare(
        file.table, settings, own_family, earlier, scorer, test.source if test else None
    )
    return PreparedRequest(settings, file, prepared, test)
