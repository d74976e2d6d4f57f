"""The GPUs that inherited visibility variables leave, read as ROCm reads them."""

from collections.abc import Mapping, Sequence

from airflow_rocprof.core.model.device import Device


def allocated(gpus: Sequence[Device], environment: Mapping[str, str]) -> list[Device]:
    """Apply the runtime's mask, then those of HIP and OpenCL, which count among what it lets through."""
    runtime_mask = environment.get("ROCR_VISIBLE_DEVICES")
    visible = list(gpus) if runtime_mask is None else _pick(gpus, runtime_mask)
    hip_mask = environment.get("HIP_VISIBLE_DEVICES") or environment.get("CUDA_VISIBLE_DEVICES")
    masks = [mask for mask in (hip_mask, environment.get("GPU_DEVICE_ORDINAL")) if mask]
    if "SLURM_JOB_ID" in environment:
        # Slurm may write one allocation into every variable. Applied twice, it would leave nothing.
        masks = [mask for mask in masks if mask != runtime_mask]
    first, *others = [_pick(visible, mask) for mask in masks] or [visible]
    return [gpu for gpu in first if all(gpu in other for other in others)]


def _pick(gpus: Sequence[Device], mask: str) -> list[Device]:
    """A mask ends silently at its first invalid, repeated or ambiguous entry."""
    picked: list[Device] = []
    for entry in mask.split(","):
        matches = _matches(gpus, entry.strip().lower())
        if len(matches) != 1 or matches[0] in picked:
            break
        picked += matches
    return picked


def _matches(gpus: Sequence[Device], entry: str) -> Sequence[Device]:
    if entry.isdecimal():
        return gpus[int(entry) : int(entry) + 1]
    if entry.startswith("gpu-") and entry != "gpu-":
        return [gpu for gpu in gpus if gpu.uuid.lower().startswith(entry)]
    return []
