"""CSV that is safe to open in a spreadsheet."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO

from gpufp.storage import atomic_write

if TYPE_CHECKING:
    import pyarrow as pa

# What a spreadsheet would run, and text that already looks like our escape of that. Valid in both Python and RE2.
_FORMULA = r"^('*(?:[\t\r\n]|[ ]*[=+\-@" + "\uff1d\uff0b\uff0d\uff20" + "]))"
_IS_FORMULA = re.compile(_FORMULA).match


def escape_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula. Other text is unchanged.

    >>> escape_text("=1+1"), escape_text("radio-1")
    ("'=1+1", 'radio-1')
    """
    return f"'{text}" if _IS_FORMULA(text) else text


def unescape_text(text: str) -> str:
    return text[1:] if text.startswith("'") and _IS_FORMULA(text) else text


def write_csv(
    target: str | os.PathLike[str] | BinaryIO,
    batches: "Iterable[pa.RecordBatch | pa.Table]",
    *,
    schema: "pa.Schema | None" = None,
) -> None:
    """Write batches as one CSV with its text escaped: to a binary stream, or to a path, whole or not at all.

    `schema` gives the header in case there are no batches.

    >>> import io, pyarrow as pa
    >>> write_csv(stream := io.BytesIO(), [pa.table({"emitter": ["=A1"], "start": [-1]})])
    >>> stream.getvalue()
    b'emitter,start\\n"\\'=A1",-1\\n'
    """
    if isinstance(target, str | os.PathLike):
        with atomic_write(target) as temporary, temporary.open("wb") as stream:
            write_csv(stream, batches, schema=schema)
        return
    import pyarrow as pa
    import pyarrow.csv

    has_header = False
    for batch in batches:
        if not has_header:
            target.write(_header(batch.schema.names))
            has_header = True
        safe = pa.table([_escaped(column) for column in batch.columns], names=batch.schema.names)
        # For an empty chunk, Arrow writes whatever its buffer held.
        for chunk in filter(len, safe.to_batches()):
            pyarrow.csv.write_csv(chunk, target, pyarrow.csv.WriteOptions(include_header=False))
    if not has_header and schema is not None:
        target.write(_header(schema.names))


def _header(names: list[str]) -> bytes:
    cells = [escape_text(name) for name in names]
    quoted = [cell if re.fullmatch(r"[\w.-]+", cell) else '"' + cell.replace('"', '""') + '"' for cell in cells]
    return (",".join(quoted) + "\n").encode()


def _escaped(column: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pyarrow.compute.replace_substring_regex(column, _FORMULA, r"'\1", max_replacements=1)
    return column
