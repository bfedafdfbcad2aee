"""Tells captures from the other things that lie in a data set's folders."""

from gpufp.captures.probing import is_text, read_head
from gpufp.captures.raw import extension
from gpufp.captures.sample_types import named_type
from gpufp.errors import FileError

_CAPTURES = {
    *("sigmf", "sigmf-meta", "sigmf-data", "sigmf-collection", "wav", "rf64", "npy", "npz", "mat", "h5", "hdf5"),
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
    *("py", "pyc", "ipynb", "m", "sh", "grc", "pkl", "pt", "parquet", "gpufp"),
}
_NEVER_FOLDERS = {"__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"}


def is_stray_folder(name: str) -> bool:
    return name.startswith(".") or name in _NEVER_FOLDERS


def is_stray(path: str, name: str) -> bool:
    """A file of an unknown kind is kept, so that it gets an error and is not passed over in silence."""
    if name.startswith((".", "~$")) or name.endswith(("~", "\r")):
        return True
    kind = extension(name)
    if kind in _CAPTURES or named_type(kind):
        return False
    if kind in _NEVER_CAPTURES:
        return True
    try:
        head = read_head(path)
    except FileError:
        return False
    return not head.size or is_text(head.data)
