"""SigMF archives and collections, which hold several recordings."""

from collections.abc import Collection
from pathlib import Path, PurePosixPath

from gpufp.captures.archives import members_of
from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.problems import damaged, listed, parsing
from gpufp.captures.sigmf import DATA, META, open_pair, open_recording, partner
from gpufp.captures.sigmf_metadata import Fields, check_metadata_size, load_json, parse_json
from gpufp.errors import FileError


def archive_recordings(path: Path) -> list[str]:
    names = [name for name in members_of(path) if name.endswith(META) and not PurePosixPath(name).name.startswith(".")]
    if not names:
        raise damaged(path, "SigMF archive", f"it holds no {META} file")
    return sorted(name.removesuffix(META) for name in names)


def _choose(path: Path, names: Collection[str], wanted: str | None) -> str:
    matches = [name for name in names if wanted in (None, name, PurePosixPath(name).name)]
    if len(matches) != 1:
        raise FileError(path, f"holds {len(names):,} recordings: {listed(names)}. Choose one with --variable")
    return matches[0]


def open_archive(path: Path, options: ReadOptions) -> Capture:
    members = members_of(path)
    name = options.variable or ""
    if name + META not in members:
        name = _choose(path, archive_recordings(path), options.variable)
    meta = members[name + META]
    check_metadata_size(path, meta.size)
    with parsing(path, "SigMF archive"):
        metadata = parse_json(f"{path}#{name}", meta.read())
    stated = metadata.section("global").file_name("core:dataset")
    data_name = name.removesuffix(DATA) + DATA
    if stated and data_name not in members:
        data_name = str(PurePosixPath(name + META).with_name(stated))
    if data_name not in members:
        raise damaged(path, "SigMF archive", f"{data_name} is missing, or is not a plain file")
    capture = open_recording(path, metadata, members[data_name], options)
    capture.format, capture.variable = "sigmf-archive", name
    return capture


def collection_recordings(path: Path) -> dict[str, Path]:
    """Each recording's name, and its metadata file."""
    collection = load_json(path).section("collection")
    streams = collection.values.get("core:streams")
    if not isinstance(streams, list) or not streams:
        raise collection.wrong("core:streams", "a list of recordings")
    recordings = {}
    for place, stream in enumerate(streams):
        # Before version 1.2, a stream was the pair [name, hash].
        values = (
            stream if isinstance(stream, dict) else {"name": stream[0] if stream and type(stream) is list else None}
        )
        fields = Fields(path, f"core:streams[{place}]", values)
        name = fields.file_name("name")
        if name is None:
            raise fields.wrong("name", "the name of a recording")
        recordings[name] = path.with_name(name.removesuffix(META) + META)
    return recordings


def open_collection(path: Path, options: ReadOptions) -> Capture:
    recordings = collection_recordings(path)
    return open_pair(recordings[_choose(path, recordings, options.variable)], options)


def open_by_name(path: Path, kind: str, options: ReadOptions) -> Capture:
    """A file with the extension `sigmf` or `sigmf-collection`."""
    if kind == "sigmf-collection":
        return open_collection(path, options)
    # Other tools take NAME.sigmf for the pair too, and it is where the shell's completion stops.
    if not path.exists() and (meta := partner(path, META)).exists():
        return open_pair(meta, options)
    return open_archive(path, options)
