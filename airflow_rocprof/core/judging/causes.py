"""What changed along with a time."""

import math
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from functools import lru_cache

from airflow_rocprof.core.model.measurements import Measurement, Timing
from airflow_rocprof.core.model.shard_result import BuildRecord, KernelResources
from airflow_rocprof.core.model.timings import Series
from airflow_rocprof.core.runs.run import Run
from airflow_rocprof.core.util.terminal import some

_RESOURCES = {
    "vgprs": "VGPRs",
    "accum_vgprs": "accumulation VGPRs",
    "sgprs": "SGPRs",
    "lds_bytes": "LDS bytes",
    "scratch_bytes": "scratch bytes",
}
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_WORD = re.compile(r"[_,][^_,]*|[^_,]+")
_LONGEST_WHOLE_NAME = 80
# One of Tensile's parameters: MT128x64x32, WG32_8_1, GSUn1 for -1, GSUAMB, or a bare flag such as CMS.
_PARAMETER = re.compile(r"(?<=_)(GSUA|\d?[A-Z][A-Za-z]*?(?=n?\d|_|$))([^_]*(?:_\d+(?=_|$))*)")
_TILE_AND_SPLIT = {"MT": "tile", "GSU": "split of k", "LSU": "local split of k", "SK": "stream-k"}
_WHEN_OFF = {"GSU": "1", "LSU": "1", "SK": "0"}  # A name may leave these out.
_CLOCK_JITTER = 0.02


def what_changed(series: Series, before: Run, now: Run) -> Iterator[str]:
    """The differences between the last normal night and this one. What either lacks is not compared."""
    old, new = before.timings[series], now.timings[series]
    if old.kernel and new.kernel and old.kernel != new.kernel:
        yield f"kernel {_name_change(old.kernel, new.kernel)}"
    elif (was := _solution(old)) and (is_now := _solution(new)) and was != is_now:
        yield f"solution {was} -> {is_now}"
    old_shard, new_shard = before.shards.get(old.shard), now.shards.get(new.shard)
    # A night's labels include those that only its package was given.
    for name, was, is_now in _differences(before.label.labels, now.label.labels):
        yield f"{name} {was} -> {is_now}"
    if not old_shard or not new_shard:
        return
    if old_shard.builds and new_shard.builds:
        told = before.label.labels.keys() & now.label.labels.keys()
        yield from _build_changes(old_shard.builds[0], new_shard.builds[0], told)
    resources = _labelled(old_shard.kernels.get(old.kernel)), _labelled(new_shard.kernels.get(new.kernel))
    for name, was, is_now in (
        *_differences(*resources),
        *_differences(old_shard.versions, new_shard.versions),
    ):
        yield f"{name} {was} -> {is_now}"
    for name, was, is_now in _differences(old_shard.device_state, new_shard.device_state):
        if not _same_reading(was, is_now):
            yield f"{name} {was} -> {is_now}"


def what_stayed(series: Series, before: Run, now: Run) -> Iterator[str]:
    """What both nights recorded, for when ``what_changed`` finds no difference in it."""
    old, new = _recorded(series, before), _recorded(series, now)
    yield from (name for name, value in old.items() if value and new.get(name))
    card = before.card_of(before.timings[series])
    if card and card == now.card_of(now.timings[series]):
        yield "card"


def _solution(timing: Timing) -> str:
    return timing.solution if isinstance(timing, Measurement) else ""


def _recorded(series: Series, night: Run) -> dict[str, object]:
    timing = night.timings[series]
    facts: dict[str, object] = {}
    if isinstance(timing, Measurement):  # A kernel is always itself.
        facts = {"kernel": timing.kernel, "solution": timing.solution}
    if shard := night.shards.get(timing.shard):
        facts |= {
            "registers and memory": _labelled(shard.kernels.get(timing.kernel)),
            "build": shard.builds,
            "versions": shard.versions,
            "clocks": shard.device_state,
        }
    return facts


def _build_changes(old: BuildRecord, new: BuildRecord, told_labels: set[str]) -> Iterator[str]:
    old_labels, new_labels = (
        {name: value for name, value in build.labels.items() if name not in told_labels}
        for build in (old, new)
    )
    pairs = [({"build": old.name}, {"build": new.name}), (old_labels, new_labels), (old.env, new.env)]
    if old.inherited is not None and new.inherited is not None:
        pairs.append((old.inherited, new.inherited))
    for was, is_now in pairs:
        for name in {**was, **is_now}:
            if was.get(name) != is_now.get(name):
                yield f"{name} {was.get(name) or 'none'} -> {is_now.get(name) or 'none'}"
    for name, _, _ in _differences(old.files, new.files):
        yield f"{name} changed"


@lru_cache(maxsize=1024)
def _name_change(old: str, new: str) -> str:
    """Of long names, only the parts that differ. Tensile's run to 600 characters, most of them shared."""
    was, now = _parameters(old), _parameters(new)
    if "MT" in was and "MT" in now and was != now:
        return _parameter_change(was, now)
    if max(len(old), len(new)) <= _LONGEST_WHOLE_NAME:
        return f"{old} -> {new}"
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    return some(
        [
            f"{_joined(old_words[i:i_end])} -> {_joined(new_words[j:j_end])}"
            for tag, i, i_end, j, j_end in SequenceMatcher(None, old_words, new_words).get_opcodes()
            if tag != "equal"
        ]
    )


def _parameters(kernel: str) -> dict[str, str]:
    return dict(_PARAMETER.findall(kernel.removesuffix(".kd"))) if "Cijk_" in kernel else {}


def _parameter_change(old: dict[str, str], new: dict[str, str]) -> str:
    """The tile and the split come first. Releases add and drop other parameters, so those come last."""
    main = [
        f"{label} {_parameter(name, old)} -> {_parameter(name, new)}"
        for name, label in _TILE_AND_SPLIT.items()
        if old.get(name, _WHEN_OFF.get(name)) != new.get(name, _WHEN_OFF.get(name))
    ]
    changed = [
        f"{name}{was} -> {name}{now}"
        for name, was, now in _differences(old, new)
        if name not in _TILE_AND_SPLIT
    ]
    parts = [", ".join(main) or "with the same tile and split", some(changed)]
    for verb, ours, theirs in (("gained", new, old), ("lost", old, new)):
        if only := [name + ours[name] for name in ours if name not in theirs and name not in _TILE_AND_SPLIT]:
            parts.append(f"its name {verb} {some(only)}")
    return "; ".join(filter(None, parts))


def _parameter(name: str, parameters: dict[str, str]) -> str:
    return name + parameters[name] if name in parameters else "none"


def _joined(words: list[str]) -> str:
    return "".join(words).strip("_, ") or "none"


def _labelled(resources: KernelResources | None) -> dict[str, str]:
    values = {label: getattr(resources, name, None) for name, label in _RESOURCES.items()}
    return {label: str(value) for label, value in values.items() if value is not None}


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[tuple[str, str, str]]:
    return [(name, old[name], value) for name, value in new.items() if old.get(name, value) != value]


def _same_reading(old: str, new: str) -> bool:
    """Two readings of a clock always differ a little."""
    pairs = zip(_NUMBER.findall(old), _NUMBER.findall(new), strict=False)
    close = all(math.isclose(float(a), float(b), rel_tol=_CLOCK_JITTER) for a, b in pairs)
    return close and _NUMBER.sub("0", old) == _NUMBER.sub("0", new)
