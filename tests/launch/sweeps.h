#pragma once

#include <string>
#include <vector>

#include "launch/sweep/plan.h"
#include "support/yaml.h"
#include "tests/testing.h"

namespace posweep::testing {

/// Reads sweeps whose first line, which it adds, names a small corpus.
class SweepTest : public ::testing::Test {
 protected:
  SweepTest() {
    std::string text;
    for (int line = 0; line < 2000; ++line) {
      text += "line " + std::to_string(line) + "\n";
    }
    folder.write("corpus.txt", text);
    ::setenv("POSWEEP_CACHE", (folder.path() / "cache").c_str(), 1);
  }

  Sweep read(const std::string& text, const std::vector<std::string>& assignments = {}) const {
    return read_sweep(
        {.file = parse_yaml("datasets: {name: text, files: corpus.txt}\n" + text, "sweep.yaml"),
         .base = folder.path(),
         .default_name = "sweep",
         .assignments = assignments});
  }

  /// With its data prepared, for the folder `out`.
  Plan plan_of(const std::string& text, const std::vector<std::string>& assignments = {}) const {
    return fit_to_folder(prepare(list_tasks(read(text, assignments), out), 1));
  }

  /// The rows that its results.csv would have now.
  static std::vector<CurrentRun> rows_of(const Plan& plan) { return plan.preview().current(); }

  TemporaryFolder folder;
  SweepFolder out{folder.path() / "out"};
};

}  // namespace posweep::testing
