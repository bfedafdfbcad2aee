"""Who has been heard: a running summary of each emitter, newcomer or cluster of a table."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpufp.captures.table_labels import CLUSTER
from gpufp.models.labels import UNKNOWN


@dataclass
class Group:
    name: str
    first_file: str
    bursts: int = 0
    first: datetime | None = None
    last: datetime | None = None
    carrier: float | None = None
    """Lately, in hertz."""
    snr_db: float | None = None
    bandwidth: float | None = None


def group_names(rows: pa.Table) -> pa.ChunkedArray:
    """As `--labels` reads them. A burst in no group is "unknown", and one that could not be used is empty."""
    if "cluster" not in rows.column_names:
        return pc.coalesce(rows["stranger"], rows["emitter"])
    names = pc.binary_join_element_wise(CLUSTER, rows["cluster"].cast(pa.string()), "")
    return pc.if_else(pc.less(rows["cluster"], 0), UNKNOWN, names)


class Heard:
    """Its memory follows the groups, and not the rows."""

    def __init__(self) -> None:
        self.groups: dict[str, Group] = {}
        """The one heard last comes last."""

    def add(self, rows: pa.Table) -> None:
        columns: dict[str, Any] = {name: rows[name] for name in ("file", "datetime", "snr_db", "bandwidth")}
        columns |= {"name": group_names(rows), "carrier": pc.coalesce(rows["carrier"], rows["frequency"])}
        wanted = [("file", "first"), ("file", "count"), ("datetime", "min"), ("datetime", "max")]
        wanted += [("carrier", "approximate_median"), ("snr_db", "mean"), ("bandwidth", "mean")]
        for found in pa.table(columns).group_by("name", use_threads=False).aggregate(wanted).to_pylist():
            if (name := found["name"]) is not None:
                self.groups[name] = group = self.groups.pop(name, None) or Group(name, found["file_first"])
                group.bursts += found["file_count"]
                group.first = min(filter(None, (group.first, found["datetime_min"])), default=None)
                group.last = max(filter(None, (group.last, found["datetime_max"])), default=None)
                group.carrier = found["carrier_approximate_median"] if name != UNKNOWN else None
                group.snr_db, group.bandwidth = found["snr_db_mean"], found["bandwidth_mean"]
