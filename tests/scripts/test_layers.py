import subprocess
import sys

import pytest

from tests.program import ROOT


@pytest.mark.parametrize(
    ("path", "header", "allowed"),
    [
        ("trainer/step/a.h", '"trainer/model/block.h"', True),
        ("trainer/model/a.h", '"trainer/step/replicas.h"', False),
        ("trainer/loose.h", '"trainer/model/block.h"', False),
        ("analysis/a.h", '"datasets/dataset.h"', False),
        ("dist/tensors/a.h", "<ATen/core/Tensor.h>", True),
        ("dist/a.h", "<ATen/core/Tensor.h>", False),
    ],
)
def test_includes_point_one_way(tmp_path, path, header, allowed):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"#include {header}\n")
    command = [sys.executable, ROOT / ".ci/layers.py", path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0) == allowed
    assert (header[1:-1] in done.stderr) != allowed
