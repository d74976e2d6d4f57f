"""Which of a model's GEMMs a server runs in kernels of its own, where no tuning file reaches them.

The rules are those of vLLM 0.36 with its default settings: ``layers/utils.py`` and
``kernels/linear/fp8/rocm.py`` under its ``model_executor``.
"""

import math
import re

from airflow_rocprof.core.benchmarks.calls import SCALAR_SCALE
from airflow_rocprof.core.benchmarks.model_config import BLOCK_FP8_MODEL, MODEL
from airflow_rocprof.core.model.comparisons import TunerName
from airflow_rocprof.core.model.problem_key import ShapeDetails
from airflow_rocprof.core.model.subjects import Shape

_SKINNY = "vLLM's skinny kernels"
_LAST_CACHE_BYTES = 256 * 2**20
"""Of gfx942 and gfx950. With more than one token, larger weights go to PyTorch."""


def is_model(benchmark_format: str) -> bool:
    """A log, by contrast, has only calls that did reach the library."""
    return bool({MODEL, BLOCK_FP8_MODEL}.intersection(benchmark_format.split("+")))


def own_kernels(shape: Shape, benchmark_format: str, device_model: str, tuner: TunerName) -> str:
    """Those that a server takes for this layer. Empty if it calls PyTorch."""
    if not is_model(benchmark_format):
        return ""
    outputs, tokens, inputs = shape.m, shape.n, shape.k
    if shape.data_type == "f8":
        if BLOCK_FP8_MODEL in benchmark_format:
            return "aiter's or Triton's block-scaled kernels"
        details = ShapeDetails.of(shape)
        per_tensor = details.features.get("scaleA") == str(SCALAR_SCALE) and details.dest_type != "s"
        return _SKINNY if per_tensor and tokens <= 4 and outputs % 16 == inputs % 16 == 0 else ""
    if shape.data_type not in ("h", "b") or inputs % 8:
        return ""
    is_too_large = device_model.startswith(("gfx94", "gfx95")) and 2 * outputs * inputs > _LAST_CACHE_BYTES
    is_skinny = tokens <= (1 if is_too_large else 5) and (outputs == 1 or outputs > 8)
    is_skinny |= tokens == 1 and outputs % 4 == 0 and inputs <= 8192
    if device_model.startswith("gfx120"):
        is_skinny |= 5 <= tokens <= 8 and inputs % 32 == 0
    elif found := re.match(r"gfx950 (\d+)CU", device_model):
        # A compute unit takes 64 outputs and 512 inputs, for a group of up to 16 tokens.
        groups = min(4, 2 ** math.ceil(math.log2(tokens)) // 16)
        fits = math.ceil(outputs / 64) * math.ceil(inputs / 512) * groups <= int(found[1])
        is_skinny |= 10 <= tokens <= 128 and inputs > 512 and outputs % 16 == 0 and fits
    elif device_model.startswith("gfx11") and inputs % 1024 == 0 and tuner == "tunableop" and not is_skinny:
        return "padded weights, which no entry fits"
    return _SKINNY if is_skinny else ""
