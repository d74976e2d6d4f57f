"""Several lists of GEMMs as one benchmark, such as a log from each rank of a server."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from airflow_rocprof.core.benchmarks.gemm_list import Call, CallTally, GemmList
from airflow_rocprof.core.util.csv_table import RowError
from airflow_rocprof.core.util.errors import InputError


def combine(lists: Mapping[Path, GemmList], without_gemms: Sequence[str]) -> GemmList:
    """Add up the calls. Logs of one library stay a log, and any other mix becomes a CSV."""
    file_of_format = {each.format: path for path, each in lists.items()}
    if {"hipblaslt", "rocblas"} <= file_of_format.keys():
        raise InputError(
            f"{file_of_format['hipblaslt']} has calls of hipBLASLt and {file_of_format['rocblas']} "
            "of rocBLAS, which different tools measure. Make them two benchmarks."
        )
    shard_format = "csv" if "csv" in file_of_format else next(iter(file_of_format))
    tally = CallTally()
    files_of_note: dict[str, list[str]] = {}
    for path, each in lists.items():
        for note in each.notes:
            files_of_note.setdefault(note, []).append(path.name)
        try:
            for call in each.calls:
                if shard_format == "csv":
                    tally.add_shape(call.shape, call.call_count)
                else:
                    tally.add(Call(call.shape, call.fields, call.call_count), call.identity)
        except RowError as error:
            raise InputError(f"{path}: {error}") from None
    notes = [
        note if len(files) == len(lists) else f"{', '.join(files)}: {note}"
        for note, files in files_of_note.items()
    ]
    if without_gemms:
        notes.append(f"These files have no GEMM: {', '.join(without_gemms)}.")
    return GemmList(
        shard_format,
        tally.calls,
        sum(each.skipped_lines for each in lists.values()),
        notes,
        "+".join(sorted({each.origin or each.format for each in lists.values()})),
    )
