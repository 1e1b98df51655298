#include "support/progress.h"

#include <gtest/gtest.h>

#include "support/periodic.h"

namespace posweep {
namespace {

TEST(Progress, KeepsItsSpeedWhenTheTotalGrows) {
  Progress progress("sweep");
  progress.update(1e9, 1e9);
  while (!progress.due()) {
    sleep_seconds(0.1);
  }
  // The share has fallen, but so much was gained that the rest takes no time.
  ::testing::internal::CaptureStderr();
  progress.update(2e9, 2e9 + 1);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "sweep: 99%, 0s left\n");
}

}  // namespace
}  // namespace posweep
