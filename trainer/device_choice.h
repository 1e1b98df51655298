#pragma once

#include <string>

#include "trainer/run_spec.h"

namespace posweep {

bool built_with_cuda();

/// Why no GPU can be used, with the fix; empty where one can.
std::string why_no_gpu();

/// Whether this process would train on a GPU. One that was asked for and is missing is an
/// InputError.
bool takes_gpu(DeviceChoice choice);

}  // namespace posweep
