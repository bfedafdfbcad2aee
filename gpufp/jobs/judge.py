"""Fills in rows' verdicts. The model's tracker looks ahead, so some rows wait here, and a checkpoint keeps them."""

import base64
import io
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpufp.models.labels import UNKNOWN
from gpufp.recognition.recogniser import Recogniser
from gpufp.recognition.tracker import Measures
from gpufp.recognition.verdicts import REASONS, Verdicts
from gpufp.tables.columns import coded, columns_of, measured, numbers, table_of, where_known
from gpufp.tables.manifest import Manifest

STRANGER = "stranger-"


class Standing(NamedTuple):
    """The tracker's state, and the rows that wait for verdicts."""

    receiver: dict[str, Any]
    rows: pa.Table
    measures: Measures | None

    def stored(self) -> dict[str, Any]:
        """As the fields of a `Manifest`."""
        if self.measures is None:
            return {"receiver": self.receiver, "waiting": None}
        with pa.ipc.new_stream(rows := pa.BufferOutputStream(), self.rows.schema) as stream:
            stream.write_table(self.rows.combine_chunks())
        np.savez(packed := io.BytesIO(), rows=np.frombuffer(rows.getvalue(), np.uint8), **self.measures._asdict())
        return {"receiver": self.receiver, "waiting": base64.b64encode(packed.getvalue()).decode()}


class Judge:
    def __init__(self, recogniser: Recogniser, threshold: float | None, manifest: Manifest) -> None:
        self._tracker = recogniser.tracker(threshold=threshold, state=manifest.receiver)
        self._names = [*map(str, recogniser.classes.tolist()), UNKNOWN]
        # A newcomer may have been enrolled under its id, which the next must not share.
        enrolled = (re.fullmatch(rf"{STRANGER}(\d{{1,9}})", name) for name in self._names)
        self._first_stranger = 1 + max((int(match[1]) for match in enrolled if match), default=0)
        self.standing = Standing(self._tracker.state(), pa.Table.from_batches([], manifest.schema), None)
        self.remarks = self._tracker.remarks
        if manifest.waiting:
            arrays = dict(np.load(io.BytesIO(base64.b64decode(manifest.waiting)), allow_pickle=False))
            self.push(pa.ipc.open_stream(arrays.pop("rows").tobytes()).read_all(), Measures(**arrays))

    def push(self, rows: pa.Table, measures: Measures | None) -> pa.Table:
        """The oldest rows that have waited, with their verdicts."""
        if measures is None:
            return rows
        receiver, waiting, earlier = self.standing
        together = Measures.joined([earlier, measures]) if earlier else measures
        self.standing = Standing(receiver, pa.concat_tables([waiting, rows]), together)
        return self._released(self._tracker.push(measures))

    def flush(self) -> pa.Table:
        return self._released(self._tracker.flush())

    def _released(self, verdicts: Verdicts) -> pa.Table:
        (_, waiting, measures), count = self.standing, len(verdicts)
        rows = waiting.slice(0, count)
        if not (count and measures):
            return rows
        left = measures.take(slice(count, None)) if count < len(waiting) else None
        self.standing = Standing(self._tracker.state(), waiting.slice(count), left)
        ids, places = np.unique(verdicts.stranger, return_inverse=True)
        strangers = [f"{STRANGER}{number + self._first_stranger}" for number in ids.tolist()]
        columns = {
            "emitter": coded(self._names, np.where(verdicts.reason_code < 0, verdicts.number, len(self._names) - 1)),
            "nearest": coded(self._names, verdicts.number),
            "confidence": numbers(verdicts.confidence.astype(np.float32)),
            "novelty": numbers(verdicts.novelty.astype(np.float32)),
            # With no sample rate, a carrier is not in hertz.
            "carrier": where_known(rows["time"], measured(verdicts.carrier)),
            "reason": coded([*REASONS], verdicts.reason_code),
            "stranger": coded(strangers, np.where(verdicts.stranger < 0, -1, places)),
        }
        return table_of(columns_of(rows) | columns, rows.schema)
