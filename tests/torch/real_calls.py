"""For each entry of a request: the call that our program makes, and the one that PyTorch's offline tuner
makes of our line. Both run on the CPU. Also whether our check of the result tells right from wrong."""

import json
import runpy
import sys
import warnings

import torch
from torch.cuda import tunable
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

program = runpy.run_path(sys.argv[1])


class OnCpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        return function(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))


class Products(TorchDispatchMode):
    """Notes each product's operator and tensors. ``spoil`` is done to the first one's result."""

    def __init__(self, spoil=None):
        super().__init__()
        self.calls, self.spoil = [], spoil

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        if not name.endswith("mm") or self.calls:
            return function(*args, **kwargs)
        tensors = [each for each in args if isinstance(each, torch.Tensor)]
        before = kwargs["out"].clone() if "out" in kwargs else None
        result = function(*args, **kwargs)
        self.calls.append([name, str(result.dtype), *([str(t.dtype), t.shape, t.stride()] for t in tensors)])
        if self.spoil:
            self.spoil(result, before, lambda *changed: function(*changed, **kwargs), args)
        return result


def leave_unwritten(result, before, *_):
    result[..., -1, -1] = before[..., -1, -1]


def miscalculate(result, *_):
    result[..., 0, 0] += 2


def forget_the_bias(result, before, again, args):
    again(*(0 * each if isinstance(each, torch.Tensor) and each.ndim == 1 else each for each in args))


def use_one_scale_for_all(result, before, again, args):
    def spread(each):
        is_scale = isinstance(each, torch.Tensor) and each.dtype == torch.float32 and each.ndim == 2
        return torch.full_like(each, each[0, 0]) if is_scale else each

    again(*map(spread, args))


def passes(gemm, spoil):
    try:
        with Products(spoil):
            program["Call"](torch, gemm, exact=True, device="cpu").verify()
    except program["NotMeasuredError"]:
        return False
    return True


def examine(gemm):
    with Products() as ours:
        program["Call"](torch, gemm, device="cpu")()
    with OnCpu(), Products() as theirs, warnings.catch_warnings(action="ignore"):
        tunable._process_single_offline_gemm(",".join(gemm["row"]) + "\n", 0)
    checks = [passes(gemm, spoil) for spoil in (None, leave_unwritten, miscalculate)]
    epilogue = [passes(gemm, spoil) for spoil in (forget_the_bias, use_one_scale_for_all)]
    return {"ours": ours.calls, "theirs": theirs.calls, "checks": checks, "epilogue": epilogue}


print(json.dumps([examine(gemm) for gemm in json.load(sys.stdin)]))
