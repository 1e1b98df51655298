#pragma once

#include <functional>
#include <string>
#include <vector>

#include "trainer/tools/doctor/doctor.h"

// `posweep doctor --full`. Each stage is a process of its own, `posweep doctor --stage NAME`, since
// a CUDA fault lasts as long as its process.

namespace posweep {

struct Stage {
  std::string name;
  double seconds;  // its limit, several times what an H100 needs
  std::function<void(const DoctorContext&)> check;
};

const std::vector<Stage>& stages();

/// One line of JSON, which is how a stage's process tells what it found.
std::string finding_line(const Finding& finding);

/// Runs every stage, and prints a line of JSON for each or else a table at the end. False if any
/// failed. `options` go to each stage's command line.
bool run_acceptance(const std::vector<std::string>& options, bool json);

}  // namespace posweep
