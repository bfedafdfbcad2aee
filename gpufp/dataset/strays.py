"""Tells captures from the other things that lie in a data set's folders."""

from pathlib import Path

from gpufp.captures.probing import encoding_of, is_text, read_head
from gpufp.captures.raw import extension
from gpufp.captures.sample_types import named_type
from gpufp.errors import FileError

_CAPTURES = {
    *("sigmf", "sigmf-meta", "sigmf-data", "sigmf-collection", "wav", "rf64", "npy", "npz", "mat", "h5", "hdf5"),
    *("wv", "wvh", "sdriq", "coco", "tar"),
    *("bin", "iq", "dat", "raw", "data"),
}
_NEVER_CAPTURES = {
    *(
        "md",
        "rst",
        "pdf",
        "doc",
        "docx",
        "odt",
        "rtf",
        "tex",
        "bib",
        "html",
        "htm",
        "xls",
        "xlsx",
        "ods",
        "ppt",
        "pptx",
    ),
    *("png", "jpg", "jpeg", "gif", "svg", "bmp", "tif", "tiff", "webp", "heic", "fig", "mp4", "mov"),
    *("json", "yaml", "yml", "toml", "xml", "ini", "cfg", "log", "md5", "sha256", "db", "lnk", "url", "lock", "bak"),
    *("py", "pyc", "ipynb", "m", "sh", "grc", "det", "pkl", "pt", "parquet", "gpufp"),
}
_DIGITAL_RF_METADATA = ("drf_properties", "dmd_properties", "metadata@", "tmp.rf@")
_NEVER_FOLDERS = {"__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"}


def is_stray_folder(name: str) -> bool:
    return name.startswith(".") or name in _NEVER_FOLDERS


def is_stray(path: str, name: str) -> bool:
    """A file of an unknown kind is kept, so that it gets an error and is not passed over in silence."""
    if name.startswith((".", "~$")) or name.endswith(("~", "\r")):
        return True
    if name.startswith(("part-", "_")) and path.removesuffix(name).rstrip("/").endswith(".partial"):
        return True
    kind = extension(name)
    if kind == "h5" and name.startswith(_DIGITAL_RF_METADATA):
        return True
    if kind == "npy":
        from gpufp.captures.numpy_files import is_labels_vector

        return is_labels_vector(path, name)
    if kind in _CAPTURES or named_type(kind):
        return False
    if kind in _NEVER_CAPTURES:
        return True
    from gpufp.captures.text import holds_samples

    try:
        head = read_head(path)
        if head.data.startswith(b"file,start,length,status"):
            return True
        is_prose = is_text(head.data) or encoding_of(head.data) == "utf-16" or (head.size < 8 and head.data.isascii())
        return is_prose and not holds_samples(Path(path))
    except FileError:
        return False
