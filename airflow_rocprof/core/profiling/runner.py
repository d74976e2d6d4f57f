"""One shard, or one command, on one leased device."""

import logging
import shlex
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.devices.discover import core_share, select_devices
from airflow_rocprof.core.devices.lease import Lease, Wish, lease
from airflow_rocprof.core.devices.load import StateRecorder
from airflow_rocprof.core.devices.model import Device
from airflow_rocprof.core.documents import write_document
from airflow_rocprof.core.errors import RocprofError, SetupError
from airflow_rocprof.core.files import scratch_folder
from airflow_rocprof.core.job import Job
from airflow_rocprof.core.profiling import result_folder
from airflow_rocprof.core.profiling.checks import recipe_problems
from airflow_rocprof.core.profiling.databases import kernel_resources, remove_secrets
from airflow_rocprof.core.profiling.findings import Findings
from airflow_rocprof.core.profiling.output import log_tail
from airflow_rocprof.core.profiling.recipe import Recipe
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.supervise import Observer, Terms, supervise
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE, write_measurements
from airflow_rocprof.core.results.shard_result import LOG_FILE, RESULT_FILE, EarlierTry, ShardResult
from airflow_rocprof.core.rocpd.write import label_shard
from airflow_rocprof.core.settings import Settings

log = logging.getLogger(__name__)

_PROFILER_GRACE = 10.0
_BARE_GRACE = 3.0


def profile_shard(
    request: ProfileRequest,
    out: Path,
    settings: Settings,
    *,
    earlier: Path | None = None,
    observer: Observer | None = None,
) -> ShardResult:
    """Leave a shard result in ``out``. A run that started and failed is a result too, not an exception.

    :param earlier: A copy of the last try's result, if that is not in ``out``.
    """
    observer = observer or Observer()
    recipe = Recipe.of(request, settings)
    result_folder.check_target(out)
    if problems := recipe_problems(recipe, out):
        raise SetupError("\n".join(map(str, problems)))

    with scratch_folder(settings) as scratch:
        (draft := scratch / "result").mkdir()
        fingerprint = request.fingerprint()
        tries = result_folder.earlier_tries(earlier or out, fingerprint, draft)
        asked_at = time.monotonic()
        with lease(_candidates(recipe), _wish(recipe, tries), settings, observer.cancelled) as held:
            waited = time.monotonic() - asked_at
            findings, result = _run(recipe, held, draft, observer)

        result = replace(result, fingerprint=fingerprint, wait_seconds=waited, earlier_tries=tries)
        _complete_draft(draft, findings, result)
        result_folder.publish(draft, out)
    if findings.ending.interruption:
        raise findings.ending.interruption
    return result


def _candidates(recipe: Recipe) -> list[Device]:
    devices = select_devices(recipe.selection, recipe.settings)
    model = recipe.request.device_model
    if matching := [device for device in devices if not model or device.model == model]:
        return matching
    # Another worker may have one, so this is worth a retry.
    present = ", ".join(sorted({device.model for device in devices}))
    raise RocprofError(f"This host has no device of the model {model}, only {present}.")


def _wish(recipe: Recipe, tries: list[EarlierTry]) -> Wish:
    """One failure may be chance, and not worth waiting for another card. A second on the same card is."""
    failures = Counter(entry.device for entry in tries)
    return Wish(
        job=recipe.name,
        timeout=recipe.request.lease_timeout,
        second_choice={*recipe.request.avoid_devices, *failures},
        last_resort={device for device, count in failures.items() if count > 1},
    )


def _run(recipe: Recipe, held: Lease, draft: Path, observer: Observer) -> tuple[Findings, ShardResult]:
    """The part that needs the lease. That includes the verdict, which the next holder goes by."""
    request, device = recipe.request, held.device
    cores = core_share(device, recipe.settings)
    job = _make_job(recipe, device, len(cores), draft)
    command = recipe.workload.launch(job, recipe.profiler)
    terms = Terms(
        cwd=Path(request.cwd or job.work_dir),
        cores=cores,
        lease=held.descriptor,
        timeout=request.timeout,
        silence_timeout=request.silence_timeout,
        grace=_BARE_GRACE if recipe.profiler.name == "none" else _PROFILER_GRACE,
    )
    recorder = StateRecorder(device, recipe.settings)
    log.info("Running %s on %s: %s", recipe.name, device, shlex.join(command.argv))
    started_at = datetime.now(UTC)
    findings = Findings.collect(recipe, job, supervise(command, job, terms, observer, recorder.sample))
    if not findings.ending.cancelled and findings.retryable:
        held.report(failed=bool(findings.error))
    return findings, _describe(findings, command.argv, started_at, recorder.state)


def _make_job(recipe: Recipe, device: Device, cpu_count: int, draft: Path) -> Job:
    work_dir = draft.with_name("work")
    job = Job(
        shard=recipe.request.shard.absolute() if recipe.request.shard else None,
        device=device,
        settings=recipe.settings,
        environment=recipe.job_environment(device, cpu_count, work_dir),
        cpu_count=cpu_count,
        work_dir=work_dir,
        out_dir=draft / result_folder.OUT_FOLDER,
        profile_dir=draft / result_folder.PROFILE_FOLDER,
        log_file=draft / LOG_FILE,
    )
    for folder in (job.work_dir, job.out_dir, job.profile_dir):
        folder.mkdir()
    return job


def _describe(
    findings: Findings, argv: list[str], started_at: datetime, state: dict[str, str]
) -> ShardResult:
    recipe, job, harvest = findings.recipe, findings.job, findings.harvest
    kernels = {row.kernel for row in findings.measurements if row.kernel}
    return ShardResult(
        name=_text(recipe.name),
        status="failed" if findings.error else "complete",
        error=_text(findings.error),
        log_tail=log_tail(job.log_file) if findings.error else "",
        retryable=findings.retryable,
        exit_status=findings.ending.status,
        device=job.device,
        device_state=state,
        workload=recipe.workload.name,
        profiler=recipe.profiler.name,
        command=[_text(word) for word in argv],
        started_at=started_at,
        finished_at=datetime.now(UTC),
        compile_seconds=harvest.compile_seconds,
        versions=findings.recording.versions | harvest.versions,
        overrides=harvest.overrides,
        databases=[str(path.relative_to(job.log_file.parent)) for path in findings.databases.sound],
        kernels=kernel_resources(findings.databases.sound, kernels),
        measured_shapes=len(findings.measured),
        missing=findings.missing,
    )


def _text(word: str) -> str:
    """JSON cannot hold the stray bytes that an argument or a file name may have."""
    return word.encode(errors="replace").decode()


def _complete_draft(draft: Path, findings: Findings, result: ShardResult) -> None:
    remove_secrets(findings.databases, findings.job, named=findings.recipe.environment)
    for database in findings.databases.sound:
        label_shard(database, result.name)
    write_measurements(findings.measurements, draft / MEASUREMENTS_FILE)
    write_document(result, draft / RESULT_FILE)
