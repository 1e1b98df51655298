"""Runs the tests of across_ranks.cpp under a real mpirun."""

import pytest


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_agree_with_one_process(posweep, ranks):
    output = posweep("--gtest_brief=1", ranks=ranks, program="across_ranks").stdout
    assert output.count("[  PASSED  ]") == ranks
    assert "PASSED  ] 0 tests" not in output
