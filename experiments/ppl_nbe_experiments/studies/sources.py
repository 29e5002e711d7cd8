"""From the `datasets` of a study file to the tables and networks that they name."""

import glob
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import ppl_nbe as nbe
from ppl_nbe.errors import InputError, listing
from ppl_nbe_experiments.datasets.catalogue import Entry, catalogue, find_entry
from ppl_nbe_experiments.datasets.problems import (
    BUNDLED,
    Subject,
    open_source,
    short_name,
    with_options,
)
from ppl_nbe_experiments.studies.study_file import DatasetSection


@dataclass(frozen=True)
class Source:
    """A dataset that has been found but not yet read. `origin` may be a name in `BUNDLED`."""

    name: str
    origin: Entry | Path | str
    section: DatasetSection
    files: Sequence[Path]
    data: Path

    @property
    def entry(self) -> str:
        """Its key in the catalogue, unless the study changes its protocol."""
        published = self.section.model_fields_set <= {"source", "name", "queries"}
        return self.origin.key if isinstance(self.origin, Entry) and published else ""

    def open(self) -> Subject:
        origin = self.origin
        source = origin.read(self.data) if isinstance(origin, Entry) else open_source(origin)
        options = self.section.model_dump(exclude={"source", "name", "test", "queries"})
        test = nbe.read_table(self.files[-1]) if self.section.test else None
        return with_options(source, test=test, **options)


def find_sources(
    sections: Sequence[DatasetSection], home: Path, data: Path, only: Sequence[str] = ()
) -> list[Source]:
    """Files are sought beside the study file, in `home`, and then in the data folder."""
    sources = []
    for section in sections:
        test = (
            [(_files(section.test, home, data) or [home / section.test])[0]] if section.test else []
        )
        for origin in _origins(section.source, home, data):
            if isinstance(origin, Entry):
                name, files = origin.name, origin.paths(data)
            else:
                name, files = short_name(origin), [origin] if isinstance(origin, Path) else []
            sources.append(Source(section.name or name, origin, section, [*files, *test], data))

    uses = Counter(source.name for source in sources)
    sources = [replace(s, name=s.entry) if uses[s.name] > 1 and s.entry else s for s in sources]
    names = [source.name for source in sources]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"datasets: two are called {repeated[0]!r}; give one the key 'name'")
    if unknown := [name for name in only if name not in names + [s.entry for s in sources]]:
        raise InputError(f"the study has no dataset {unknown[0]!r}; it has {listing(names, 70)}")
    return [source for source in sources if not only or {source.name, source.entry} & {*only}]


def _origins(pattern: str, home: Path, data: Path) -> Sequence[Entry | Path | str]:
    if pattern in BUNDLED:
        return [pattern]
    if entries := [e for e in catalogue() if e.files and fnmatchcase(e.key, pattern)]:
        return entries
    if files := _files(pattern, home, data):
        return files
    if any(entry.name == pattern for entry in catalogue()):
        return [find_entry(pattern)]
    raise InputError(
        f"datasets: {pattern!r} is not in the catalogue, nor a file in {home} or in {data}"
    )


def _files(pattern: str, *folders: Path) -> list[Path]:
    for folder in folders:
        if (folder / pattern).is_file():
            return [folder / pattern]
        # Path.glob refuses an absolute pattern.
        found = [folder / name for name in glob.glob(pattern, root_dir=folder)]  # noqa: PTH207
        if files := sorted(path for path in found if path.is_file()):
            return files
    return []
