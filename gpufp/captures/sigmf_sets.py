"""SigMF archives and collections, which hold several recordings."""

import tarfile
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path, PurePosixPath

from gpufp.captures.capture import Capture
from gpufp.captures.options import ReadOptions
from gpufp.captures.probing import read_head, refuse_text
from gpufp.captures.problems import damaged, listed, parsing, warn
from gpufp.captures.sigmf import DATA, META, Dataset, open_pair, open_recording
from gpufp.captures.sigmf_metadata import Fields, check_metadata_size, load_json, parse_json
from gpufp.errors import FileError

MOST_MEMBERS = 250_000
_MOST_EXTENDED_HEADER_BYTES = 1 << 20
_EXTENDED_HEADERS = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh", b"PK\x03\x04", b"\x28\xb5\x2f\xfd")


class _BoundedInfo(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile reads an extended header whole, however large it claims to be.
        if self.size < 0 or (self.type in _EXTENDED_HEADERS and self.size > _MOST_EXTENDED_HEADER_BYTES):
            raise ValueError("a member's header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def refuse_compressed(path: Path, data: bytes) -> None:
    if data.startswith(_COMPRESSED):
        raise FileError(path, "is compressed, so it cannot be read in place. Unpack it first")


def _members(path: Path) -> dict[str, Dataset]:
    with parsing(path, "SigMF archive"):
        status = path.stat()
        return _index(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _index(path: Path, size: int, _modified: int) -> dict[str, Dataset]:
    """Where each plain file lies. Kept, or opening every recording would take time in the square of their number."""
    head = read_head(path).data
    refuse_text(path, head)
    refuse_compressed(path, head)
    members: dict[str, Dataset] = {}
    with tarfile.open(path, "r:", tarinfo=_BoundedInfo, errors="replace") as archive:
        for count, member in enumerate(archive):
            if count >= MOST_MEMBERS:
                raise FileError(path, f"has more than the limit of {MOST_MEMBERS:,} members. Unpack or split it")
            if member.size < 0:
                raise ValueError("a member has a negative size")
            # Links are left out, so nothing outside the archive is ever read.
            if member.isreg() and not member.issparse():
                present = max(0, min(member.size, size - member.offset_data))
                members[str(PurePosixPath(member.name))] = Dataset(path, member.offset_data, present)
            end = member.offset_data + member.size + -member.size % tarfile.BLOCKSIZE
            if end > size:
                warn(path, f"is cut short within {member.name}; reading what is there")
                break
        else:
            _check_end(path, archive.offset)
    return members


def _check_end(path: Path, offset: int) -> None:
    """tarfile stops at a damaged header as if it were the end."""
    with path.open("rb") as file:
        file.seek(offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            warn(path, f"is cut short or damaged at byte {offset:,}; reading the recordings before that")


def archive_recordings(path: Path) -> list[str]:
    names = [name for name in _members(path) if name.endswith(META) and not PurePosixPath(name).name.startswith(".")]
    if not names:
        raise damaged(path, "SigMF archive", f"it holds no {META} file")
    return sorted(name.removesuffix(META) for name in names)


def _choose(path: Path, names: Collection[str], wanted: str | None) -> str:
    matches = [name for name in names if wanted in (None, name, PurePosixPath(name).name)]
    if len(matches) != 1:
        raise FileError(path, f"holds {len(names):,} recordings: {listed(names)}. Choose one with --variable")
    return matches[0]


def open_archive(path: Path, options: ReadOptions) -> Capture:
    members = _members(path)
    name = options.variable or ""
    if name + META not in members:
        name = _choose(path, archive_recordings(path), options.variable)
    meta = members[name + META]
    check_metadata_size(path, meta.size)
    with parsing(path, "SigMF archive"), path.open("rb") as file:
        file.seek(meta.offset)
        metadata = parse_json(f"{path}#{name}", file.read(meta.size))
    stated = metadata.section("global").file_name("core:dataset")
    data_name = name + DATA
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
