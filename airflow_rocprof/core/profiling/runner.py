"""One shard, or one command, on one leased device."""

import logging
import os
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.devices.discover import select_devices
from airflow_rocprof.core.devices.lease import lease
from airflow_rocprof.core.devices.model import DeviceSelection
from airflow_rocprof.core.documents import write_document
from airflow_rocprof.core.errors import SetupError
from airflow_rocprof.core.files import scratch_folder, staged
from airflow_rocprof.core.job import Job
from airflow_rocprof.core.profilers import make_profiler
from airflow_rocprof.core.profiling.process import guarded
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE, write_measurements
from airflow_rocprof.core.results.shard_result import LOG_FILE, RESULT_FILE, MissingShape, ShardResult
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.workloads import make_workload

log = logging.getLogger(__name__)


def profile_shard(request: ProfileRequest, out: Path, settings: Settings) -> ShardResult:
    """Leave a shard result in ``out``. A run that started and failed is a result too, not an exception."""
    selection = DeviceSelection.parse(request.devices)
    name = request.shard.stem if request.shard else Path(request.command[0]).name
    planned = read_benchmark(request.shard).shapes() if request.shard else {}
    if request.command:
        workload = make_workload("command", {"argv": list(request.command)})
    else:
        workload = make_workload(request.workload or "gemm", request.workload_options)
    default_profiler = "rocprofv3" if selection.kind == "gpu" else "none"
    profiler = make_profiler(request.profiler or default_profiler, request.profiler_options, settings)
    environment = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ} | dict(request.env)
    problems = profiler.check(settings, environment)
    if problems := problems + workload.check(selection.kind, profiler, settings, environment):
        raise SetupError("\n".join(map(str, problems)))

    with scratch_folder(settings) as scratch:
        kept = scratch / "result"
        folders = scratch / "work", kept / "out", kept / "profile"
        for folder in folders:
            folder.mkdir(parents=True)
        candidates = select_devices(selection, settings)
        with lease(candidates, Path(settings.lease_dir), request.lease_timeout) as (device, lock):
            environment["ROCR_VISIBLE_DEVICES"] = str(device.index) if device.kind == "gpu" else ""
            shard = request.shard.resolve() if request.shard else None
            job = Job(shard, device, settings, environment, 1, *folders, kept / LOG_FILE)
            command = workload.launch(job, profiler)
            started_at = datetime.now(UTC)
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "pass_fds": [lock]}
            with (
                guarded(
                    command.argv, grace=3, env=environment | command.env, cwd=job.work_dir, **pipes
                ) as process,
                job.log_file.open("wb") as log_file,
            ):
                for line in process.stdout or ():
                    log_file.write(line)
                    log.info("%s", line.decode(errors="replace").rstrip())
                status = process.wait()

        harvest, recording = workload.collect(job), profiler.collect(job)
        labels = {"device_model": device.model, "method": f"{workload.name}+{profiler.method}", "shard": name}
        rows = [replace(row, call_count=planned.get(row.shape), **labels) for row in harvest.measurements]
        measured = {row.shape for row in rows}
        missing = [
            MissingShape(shape, name, harvest.reasons.get(shape, "The workload gave no timing."))
            for shape in planned
            if shape not in measured
        ]
        error = (
            f"The command exited with status {status}." if status else harvest.failure or recording.failure
        )
        if not error and missing:
            error = f"{len(missing)} shapes were not measured, first {missing[0].shape}: {missing[0].reason}"
        if not error and recording.needs_kernels and not recording.databases:
            error = f"{profiler.name} recorded no kernel."
        result = ShardResult(
            name=name,
            status="failed" if error else "complete",
            error=error,
            device=device,
            workload=workload.name,
            profiler=profiler.name,
            command=command.argv,
            started_at=started_at,
            finished_at=datetime.now(UTC),
            databases=[str(path.relative_to(kept)) for path in recording.databases + harvest.databases],
            measured_shapes=len(measured),
            missing=missing,
        )
        write_measurements(rows, kept / MEASUREMENTS_FILE)
        write_document(result, kept / RESULT_FILE)
        with staged(out) as draft:
            shutil.move(kept, draft)
    return result
