"""Everything that needs a GPU: its tests, then its benchmarks."""

import subprocess
import sys

import torch
from harness import ROOT

STAGES = [
    "-m pytest -q tests/test_triton_kernels.py tests/test_device_step.py tests/test_point_ops.py",
    "-m pytest -q tests/test_parity_models.py -k cuda",
    "benchmarks/parts.py searches decoding attention",
    "benchmarks/speed.py training detection",
]

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no CUDA device.")
    codes = [subprocess.call([sys.executable, *stage.split()], cwd=ROOT) for stage in STAGES]
    sys.exit(any(codes))
