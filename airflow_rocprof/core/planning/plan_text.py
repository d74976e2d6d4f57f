"""A plan as text, for the terminal and the task log."""

from airflow_rocprof.core.model.plan import Plan, PlannedShard

_ROW = "{:<{width}}  {:>7}  {:>7}  {:>10}  {:>10}  {}"
_UNITS = (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3))


def describe_plan(plan: Plan) -> str:
    width = max(len(shard.file) for shard in plan.shards)
    header = ("shard", "sizes", "kernels", "estimate", "compiling", "estimated from")
    lines = [_ROW.format(*cells, width=width) for cells in (header, *map(_cells, plan.shards))]
    lines.append(
        f"Expected balance of {_counted(len(plan.shards), 'shard')}: "
        f"the longest takes {plan.balance:.2f} times the mean."
    )
    lines += [
        f"Problem {empty.problem}, group {empty.group} has no sizes, and is in no shard."
        for empty in plan.empty_groups
    ]
    if plan.benchmark.format != "tensile":
        verdict = "was not a GEMM" if plan.skipped_lines == 1 else "were not GEMMs"
        lines.append(f"{_counted(plan.skipped_lines, 'line')} {verdict}.")
    lines += [f"Note: {note}" for note in plan.benchmark.notes]
    return "\n".join(lines)


def _cells(shard: PlannedShard) -> tuple[str | int, ...]:
    estimate, compiling = _duration(shard.estimated_seconds), _duration(shard.compile_seconds)
    sources = ", ".join(f"{source} ({count})" for source, count in shard.estimate_sources.items())
    return shard.file, shard.sizes, shard.kernels or "-", estimate, compiling, sources


def _duration(seconds: float) -> str:
    unit, length = next((unit for unit in _UNITS if seconds >= unit[1]), _UNITS[-1])
    return f"{seconds / length:.2f} {unit}" if seconds else "-"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
