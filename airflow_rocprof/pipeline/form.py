"""What the person who triggers a DAG may choose, and the check that they chose nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from airflow.sdk import DAG, Param

from airflow_rocprof.core.benchmarks.model_config import MODEL_FILE
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location, inside, join, name_of
from airflow_rocprof.storage.objects import exists, list_names

_DEFAULT_PROFILER = "default"


@dataclass(frozen=True, kw_only=True)
class TriggerForm:
    """Offers benchmark, devices and profiler in the trigger form. The author's own values are the defaults.

    :param benchmark_roots: Folders whose benchmarks may be named, besides ``[rocprof] benchmark_roots``.
    :param profilers: The profilers on offer, besides the author's.
    :param allow_cpu: Whether ``cpu`` may be chosen in place of GPUs.
    """

    benchmark_roots: Sequence[Location] = ()
    profilers: Sequence[str] = ("rocprofv3", "none")
    allow_cpu: bool = False


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A further field of the form, in which one of the author's values is picked."""

    title: str
    description: str
    offered: Sequence[str]
    default: str

    def checked(self, chosen: object) -> str:
        """A run's ``conf`` need not have come through the form."""
        if not isinstance(chosen, str) or chosen not in self.offered:
            raise InputError(f"{self.title}: this DAG offers {', '.join(self.offered)}, and not {chosen!r}.")
        return chosen


def add_form(
    dag: DAG,
    form: TriggerForm,
    benchmark: Location | Sequence[Location],
    devices: str,
    profiler: str | None,
    choices: Mapping[str, Choice],
) -> None:
    some = f"`{devices}`" if DeviceSelection.parse(devices).indices else "them, such as `0,2`"
    gpu_hint = f"`auto` for all of this DAG's GPUs, or some of {some}."
    cpu_hint = " `cpu` tries the pipeline out on CPU cores." if form.allow_cpu else ""
    default_profiler = f"`{profiler}`" if profiler else "`rocprofv3` on a GPU and `none` on a CPU"
    params = {
        name: Param(
            choice.default,
            type="string",
            enum=list(choice.offered),
            title=choice.title,
            description_md=choice.description,
        )
        for name, choice in choices.items()
    }
    params |= {
        "benchmark": Param(
            shown_name(benchmark),
            type="string",
            minLength=1,
            title="Benchmark",
            description_md="A model, a Tensile config or a list of GEMMs, by its path in a benchmark folder.",
        ),
        "devices": Param(
            devices,
            type="string",
            pattern=devices_pattern(form, devices),
            title="Devices",
            description_md="This DAG runs on CPU cores." if devices == "cpu" else gpu_hint + cpu_hint,
        ),
        "profiler": Param(
            _DEFAULT_PROFILER,
            type="string",
            enum=[_DEFAULT_PROFILER, *form.profilers],
            title="Profiler",
            description_md=f"`default` is {default_profiler}.",
        ),
    }
    # The UI submits every param, so a second group would run the other's benchmark on the other's devices.
    if taken := [name for name in params if name in dag.params]:
        raise ValueError(
            f"The DAG {dag.dag_id} already has the param {taken[0]!r}, which the trigger form needs. "
            "Only one group of a DAG can have a form."
        )
    dag.params.update(params)


def devices_pattern(form: TriggerForm, devices: str) -> str:
    """With this, Airflow refuses other devices before a run starts. The run checks their number."""
    allowed = DeviceSelection.parse(devices)
    gpu = f"({'|'.join(map(str, allowed.indices))})" if allowed.indices else "[0-9]{1,6}"
    choices = ["auto", f"{gpu}( *, *{gpu})*"] if allowed.kind == "gpu" else []
    choices += ["cpu"] if allowed.kind == "cpu" or form.allow_cpu else []
    return f"(?i)^ *({'|'.join(choices)}) *$"


def shown_name(benchmark: Location | Sequence[Location]) -> str:
    """How the form shows the author's benchmark, which may be several files."""
    files = benchmark if isinstance(benchmark, list | tuple) else [str(benchmark)]
    return ", ".join(map(name_of, files))


def choose_profiler(form: TriggerForm, choice: str) -> str | None:
    """None leaves it to the author."""
    if choice not in (_DEFAULT_PROFILER, *form.profilers):
        raise InputError(f"This DAG does not offer the profiler {choice!r}.")
    return None if choice == _DEFAULT_PROFILER else choice


def find_benchmark(choice: str, roots: Sequence[Location]) -> str:
    """The location of a benchmark that is inside one of the roots. A model's folder gives its config."""
    for root in roots:
        if location := inside(root, choice):
            file = join(location, MODEL_FILE) if list_names(location) else location
            if inside(root, file) and exists(file):
                return file
    folders = ", ".join(map(str, roots)) or "none"
    raise InputError(
        f"The benchmark {choice!r} is not a file in a benchmark folder ({folders}). "
        "Put it there, or add its folder to [rocprof] benchmark_roots."
    )


def narrow_devices(form: TriggerForm, choice: str, devices: str, count: int) -> tuple[str, int]:
    """The devices to use and their number, given the author's ``devices`` and ``count``."""
    chosen, allowed = DeviceSelection.parse(choice), DeviceSelection.parse(devices)
    if chosen.kind != allowed.kind and not (chosen.kind == "cpu" and form.allow_cpu):
        raise InputError(f"This DAG runs on the devices {devices!r}, so {choice!r} cannot be chosen.")
    if not chosen.indices or chosen == allowed:
        return (devices if chosen.kind == allowed.kind else "cpu"), count
    if len(chosen.indices) > count or (allowed.indices and not set(chosen.indices) <= set(allowed.indices)):
        raise InputError(f"This DAG may use {count} of the devices {devices!r}, so {choice!r} is too wide.")
    return choice, len(chosen.indices)
