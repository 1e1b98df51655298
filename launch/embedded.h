#pragma once

#include <string_view>

// Files that the build puts into the program, so that it needs nothing beside it once installed.

namespace posweep {

/// launch/sweeps/demo.yaml
std::string_view demo_sweep();
/// The manual of the CMake that built the program; empty where that had none installed.
std::string_view demo_corpus();
/// launch/slurm/supervise.sh
std::string_view supervise_script();

}  // namespace posweep
