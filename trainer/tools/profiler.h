#pragma once

#include <string>

namespace posweep {

/// PyTorch's profiler: ATen's operations on this thread and, with `gpu`, every kernel.
void start_profiler(bool gpu);

/// Stops it, and writes the file in Chrome's trace format.
void save_profile(const std::string& file);

}  // namespace posweep
