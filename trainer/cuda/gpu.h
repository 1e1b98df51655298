#pragma once

#include <memory>

#include "trainer/device.h"
#include "trainer/device_choice.h"

// CMake compiles either this folder's gpu.cpp and nccl.cpp, or its absent.cpp.

namespace posweep {

/// The GPU of this local rank. With more ranks than GPUs, they take turns.
std::unique_ptr<Processor> open_gpu(const Resources& resources, bool deterministic);

/// For a group in which each rank has a GPU of its own. Every rank calls this together.
std::unique_ptr<Collectives> nccl_collectives(Communicator& group, at::Device device,
                                              double timeout_seconds);

}  // namespace posweep
