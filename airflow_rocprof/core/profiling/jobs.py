"""The folders, cores and variables of a shard's jobs."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from airflow_rocprof.core.devices.discover import client_cores, compiler_cores, core_share
from airflow_rocprof.core.model.shard_result import LOG_FILE
from airflow_rocprof.core.process.job import Job
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.profiling import result_folder
from airflow_rocprof.core.profiling.holding import DeviceHolder
from airflow_rocprof.core.profiling.setup import ShardSetup
from airflow_rocprof.core.profiling.turns import Turn

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclasses.dataclass(frozen=True)
class Jobs:
    setup: ShardSetup
    holder: DeviceHolder
    draft: Path
    """The folder that becomes the shard result."""

    def for_compiling(self, build: int) -> Job:
        """It sees no GPU."""
        folder = self.draft.with_name(f"build{build}")
        job = self._job(self.setup.builds[build], folder, folder, folder)
        return _placed(dataclasses.replace(job, build_dir=folder), compiler_cores(self.setup.settings), "")

    def for_turn(self, turn: Turn, profiler: Profiler) -> Job:
        """It has no lease yet: see ``leased``."""
        name = "" if turn.round is None else f"round{turn.round:02}_build{turn.build}"
        job = self._job(
            self.setup.builds[turn.build],
            self.draft.with_name("work") / name,
            self.draft / result_folder.OUT_FOLDER / name,
            self.draft / result_folder.PROFILE_FOLDER / name,
        )
        return dataclasses.replace(job, profiler=profiler.wrap if profiler.passes else None)

    def leased(self, job: Job) -> Job:
        """The job on the device that is held now."""
        held = self.holder.lease
        assert held is not None
        cores = (client_cores if job.build_dir else core_share)(held.device, self.setup.settings)
        job = dataclasses.replace(job, device=held.device, lease=held.descriptor)
        return _placed(job, cores, held.device.selector)

    def _job(self, tools: Tools, work_dir: Path, out_dir: Path, profile_dir: Path) -> Job:
        request = self.setup.request
        for folder in (work_dir, out_dir, profile_dir):
            folder.mkdir(parents=True, exist_ok=True)
        return Job(
            shard=request.shard.absolute() if request.shard else None,
            device=self.holder.device,
            cores=(),
            lease=None,
            tools=tools,
            environment=tools.environment,
            profiler=None,
            cwd=Path(request.cwd or work_dir),
            work_dir=work_dir,
            out_dir=out_dir,
            profile_dir=profile_dir,
            log_file=self.draft / LOG_FILE,
            timeout=request.timeout,
            silence_timeout=request.silence_timeout,
        )


def _placed(job: Job, cores: Sequence[int], selector: str) -> Job:
    tools = job.tools
    ours = dict.fromkeys(_THREAD_COUNTS, str(len(cores)))
    # rocprofv3 would spool its records under the working folder, which may be the caller's.
    ours["ROCPROF_TMPDIR"] = str(job.work_dir)
    named = {name: tools.environment[name].replace("{out}", str(job.out_dir)) for name in tools.build.env}
    environment = {**tools.environment, **ours, **named, "ROCR_VISIBLE_DEVICES": selector}
    return dataclasses.replace(job, cores=cores, environment=environment)
