"""Where the files in a plain tar archive lie, so that they are read in place."""

import tarfile
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gpufp.captures.probing import read_head, refuse_text
from gpufp.captures.problems import parsing, warn
from gpufp.captures.signatures import format_of
from gpufp.errors import FileError

MOST_MEMBERS = 250_000
_MOST_EXTENDED_HEADER_BYTES = 1 << 20
_EXTENDED_HEADERS = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)


class Extent(NamedTuple):
    """Bytes of a file."""

    path: Path
    offset: int
    size: int

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


class BoundedInfo(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile reads an extended header whole, however large it claims to be.
        if self.size < 0 or (self.type in _EXTENDED_HEADERS and self.size > _MOST_EXTENDED_HEADER_BYTES):
            raise ValueError("a member's header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def members_of(path: Path) -> dict[str, Extent]:
    with parsing(path, "archive"):
        status = path.stat()
        return _index(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _index(path: Path, size: int, _modified: int) -> dict[str, Extent]:
    """Where each plain file lies. Kept, or opening every recording would take time in the square of their number."""
    head = read_head(path).data
    refuse_text(path, head)
    if (found := format_of(head)) and "tar" not in found.extensions:
        raise FileError(path, "is compressed, or is no tar archive, so it cannot be read in place. Unpack it first")
    members: dict[str, Extent] = {}
    with tarfile.open(path, "r:", tarinfo=BoundedInfo, errors="replace") as archive:
        for count, member in enumerate(archive):
            if count >= MOST_MEMBERS:
                raise FileError(path, f"has more than the limit of {MOST_MEMBERS:,} members. Unpack or split it")
            if member.size < 0:
                raise ValueError("a member has a negative size")
            # Links are left out, so nothing outside the archive is ever read.
            if member.isreg() and not member.issparse():
                present = max(0, min(member.size, size - member.offset_data))
                members[str(PurePosixPath(member.name))] = Extent(path, member.offset_data, present)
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
