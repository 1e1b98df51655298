"""usage: stubs.py NM TORCH OUT. Writes a weak C function, returning 0, for each of NVIDIA's."""

import re
import subprocess
import sys
from pathlib import Path

nm, torch, out = map(Path, sys.argv[1:])
nvidia = torch.parent / "nvidia"


def symbols(kind, files):
    listed = subprocess.check_output([nm, "--dynamic", kind, *files], text=True)
    return set(re.findall(r" [TU] ((?:__cuda|cu|nccl)\w+)", listed))


libraries = ["cudart", "cublas", "cublasLt", "cudnn", "cupti", "nccl"]
names = symbols("--defined-only", [next(nvidia.glob(f"*/lib/lib{n}.so.*")) for n in libraries])
# The driver's library is not installed, so these are the functions that torch expects of it.
names |= {n for n in symbols("-u", torch.glob("lib/*.so")) if re.match("cu[A-Z]", n)}
out.write_text(
    "".join(f"__attribute__((weak)) long {name}(void) {{ return 0; }}\n" for name in sorted(names))
)
