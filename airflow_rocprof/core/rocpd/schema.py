"""Version 3.0.0 of the rocpd schema, for the databases that we write ourselves."""

from collections.abc import Iterator

from airflow_rocprof.core.rocpd.sqlite import quote

VERSION = "3.0.0"

# Without the prefix, and without "id" and "guid". AMD's importer wants exactly these names.
_COLUMNS = {
    "metadata": "tag value:TEXT",
    "string": "string",
    "info_node": "hash machine_id system_name hostname release version hardware_name domain_name",
    "info_process": "nid ppid pid init fini start end command environment extdata",
    "info_thread": "nid ppid pid tid name start end extdata",
    "info_agent": "nid pid type absolute_index logical_index type_index uuid name model_name vendor_name "
    "product_name user_name extdata",
    "info_queue": "nid pid name extdata",
    "info_stream": "nid pid name extdata",
    "info_pmc": "nid pid agent_id target_arch event_code instance_id name symbol description "
    "long_description component units value_type block expression is_constant is_derived extdata",
    "info_code_object": "nid pid agent_id uri load_base load_size load_delta storage_type extdata",
    "info_kernel_symbol": "nid pid code_object_id kernel_name display_name kernel_object "
    "kernarg_segment_size kernarg_segment_alignment group_segment_size private_segment_size sgpr_count "
    "arch_vgpr_count accum_vgpr_count extdata",
    "track": "nid pid tid name_id extdata",
    "event": "category_id stack_id parent_stack_id correlation_id call_stack line_info extdata",
    "arg": "event_id position type name value:TEXT extdata",
    "pmc_event": "event_id pmc_id value:REAL extdata",
    "region": "nid pid tid start end name_id event_id extdata",
    "sample": "track_id timestamp event_id extdata",
    "kernel_dispatch": "nid pid tid agent_id kernel_id dispatch_id queue_id stream_id start end "
    "private_segment_size group_segment_size workgroup_size_x workgroup_size_y workgroup_size_z "
    "grid_size_x grid_size_y grid_size_z region_name_id event_id extdata",
    "memory_copy": "nid pid tid start end name_id dst_agent_id dst_address src_agent_id src_address size "
    "queue_id stream_id region_name_id event_id extdata",
    "memory_allocate": "nid pid tid agent_id type level start end address size "
    "queue_id stream_id event_id extdata",
}
_JSON_COLUMNS = {"environment", "extdata", "call_stack", "line_info"}
_TEXT_ENDINGS = (
    *("name", "type", "description", "tag", "string", "machine_id", "release", "version", "command"),
    *("target_arch", "symbol", "component", "units", "block", "expression", "uri", "level"),
)

_KERNELS = """CREATE VIEW kernels AS
SELECT dispatch.id, dispatch.guid, dispatch.tid, category.string AS category, region.string AS region,
    symbol.display_name AS name, dispatch.nid, dispatch.pid,
    agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
    agent.type_index AS agent_type_index, agent.type AS agent_type,
    symbol.code_object_id, dispatch.kernel_id, dispatch.dispatch_id, dispatch.stream_id, dispatch.queue_id,
    queue.name AS queue, stream.name AS stream,
    dispatch.start, dispatch.end, dispatch.end - dispatch.start AS duration,
    grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z,
    workgroup_size_x AS workgroup_x, workgroup_size_y AS workgroup_y, workgroup_size_z AS workgroup_z,
    dispatch.group_segment_size AS lds_size, dispatch.private_segment_size AS scratch_size,
    symbol.arch_vgpr_count AS vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count,
    symbol.group_segment_size AS static_lds_size, symbol.private_segment_size AS static_scratch_size,
    event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id
FROM rocpd_kernel_dispatch AS dispatch
JOIN rocpd_info_kernel_symbol AS symbol ON (symbol.guid, symbol.id) = (dispatch.guid, dispatch.kernel_id)
JOIN rocpd_info_agent AS agent ON (agent.guid, agent.id) = (dispatch.guid, dispatch.agent_id)
LEFT JOIN rocpd_event AS event ON event.guid = dispatch.guid AND event.id = dispatch.event_id
LEFT JOIN rocpd_string AS category ON category.guid = event.guid AND category.id = event.category_id
LEFT JOIN rocpd_string AS region ON region.guid = dispatch.guid AND region.id = dispatch.region_name_id
LEFT JOIN rocpd_info_queue AS queue ON queue.guid = dispatch.guid AND queue.id = dispatch.queue_id
LEFT JOIN rocpd_info_stream AS stream ON stream.guid = dispatch.guid AND stream.id = dispatch.stream_id"""

# As in AMD's files: microseconds, with the average cut to whole nanoseconds first.
_TOP_KERNELS = """CREATE VIEW top_kernels AS
SELECT name, calls AS total_calls, ns / 1e3 AS total_duration, ns / calls / 1e3 AS average,
    100.0 * ns / sum(ns) OVER () AS percentage
FROM (
    SELECT symbol.display_name AS name, count(*) AS calls, sum(dispatch.end - dispatch.start) AS ns
    FROM rocpd_kernel_dispatch AS dispatch
    JOIN rocpd_info_kernel_symbol AS symbol ON symbol.guid = dispatch.guid AND symbol.id = dispatch.kernel_id
    GROUP BY symbol.display_name
)
ORDER BY ns DESC"""


def table_suffix(guid: str) -> str:
    return "_" + guid.replace("-", "_")


def schema_statements(guid: str) -> Iterator[str]:
    """What makes an empty database for the profile ``guid``."""
    for name, columns in _COLUMNS.items():
        definitions = ["id INTEGER PRIMARY KEY"]
        if name != "metadata":
            definitions.append(f"guid TEXT NOT NULL DEFAULT '{guid}'")
        definitions += map(_definition, columns.split())
        table = f"rocpd_{name}{table_suffix(guid)}"
        yield f"CREATE TABLE {table} ({', '.join(definitions)})"
        yield f"CREATE VIEW rocpd_{name} AS SELECT * FROM {table}"
    yield from (_KERNELS, _TOP_KERNELS)


def _definition(column: str) -> str:
    name, _, declared = column.partition(":")
    if name in _JSON_COLUMNS:
        return f"{quote(name)} JSONB NOT NULL DEFAULT '{{}}'"
    return f"{quote(name)} {declared or ('TEXT' if name.endswith(_TEXT_ENDINGS) else 'INTEGER')}"
