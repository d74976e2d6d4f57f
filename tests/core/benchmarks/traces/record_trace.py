"""Writes ``cpu_trace.json.gz`` beside this file. Run it with a Python that has PyTorch (2.13.0, CPU build).

``test_pytorch.py`` lists the BLAS call of each operation here, in the same order.
"""

import gzip
import json
import tempfile
from pathlib import Path

import torch
from torch.nn.functional import linear


def operations():
    ones, bf16, fp8 = torch.ones, torch.bfloat16, torch.float8_e4m3fn
    for _ in range(3):
        linear(ones(2, 5, 48, dtype=bf16), ones(24, 48, dtype=bf16), ones(24, dtype=bf16))
    linear(ones(7, 16), ones(40, 16))
    ones(3, 4) @ ones(4, 6)
    ones(9, 11).T @ ones(9, 13)
    ones(5, 32)[:, :12] @ ones(12, 8)
    torch.addmm(ones(6, 10), ones(6, 14), ones(14, 10), beta=0.5, alpha=2)
    ones(2, 3, 20, 16).half() @ ones(2, 3, 28, 16).half().transpose(2, 3)
    torch.baddbmm(ones(4, 5, 7), ones(4, 5, 6), ones(1, 6, 7).expand(4, 6, 7))
    with torch.autocast("cpu", dtype=bf16):
        torch.mm(ones(15, 17), ones(17, 19))
    torch._addmm_activation(ones(22), ones(18, 26), ones(22, 26).T, use_gelu=True)
    torch._int_mm(ones(32, 8, dtype=torch.int8), ones(8, 16, dtype=torch.int8))
    torch._scaled_mm(ones(16, 64).to(fp8), ones(32, 64).to(fp8).T, ones(()), ones(()), out_dtype=bf16)


with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
    operations()
with tempfile.TemporaryDirectory() as folder:
    profile.export_chrome_trace(f"{folder}/trace.json")
    trace = json.loads(Path(folder, "trace.json").read_text())
# The other keys name the host and its paths.
text = json.dumps({key: trace[key] for key in ("schemaVersion", "deviceProperties", "traceEvents")})
Path(__file__).with_name("cpu_trace.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
