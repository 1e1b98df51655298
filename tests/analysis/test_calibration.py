"""The simulations of calibration_test.cpp that take minutes."""

import pytest


@pytest.mark.long
def test_error_rates_hold_over_the_whole_grid(posweep):
    flags = "--gtest_also_run_disabled_tests", "--gtest_filter=Calibration.DISABLED_*"
    assert "[  PASSED  ] 2 tests" in posweep(*flags, program="analysis_test").stdout
