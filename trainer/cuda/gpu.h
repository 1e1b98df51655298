#pragma once

#include <memory>

#include "trainer/device.h"
#include "trainer/device_choice.h"

// These, built_with_cuda(), why_no_gpu() and card_of() are all that the trainer knows of a GPU.
// CMake compiles this folder's gpu.cpp and nccl.cpp, or its absent.cpp; tests link their own.

namespace posweep {

/// Whether this host has an NVIDIA driver or card with which CUDA cannot start.
bool gpu_is_unusable();

/// Opens card_of(resources.local_rank).
std::unique_ptr<Processor> open_gpu(const Resources& resources, bool deterministic);

/// For a group in which each rank has a GPU of its own. Every rank calls this together.
std::unique_ptr<Collectives> nccl_collectives(Communicator& group, at::Device device,
                                              double timeout_seconds);

}  // namespace posweep
