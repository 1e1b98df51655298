#pragma once

#include <memory>

#include "trainer/device/choice.h"
#include "trainer/device/device.h"

// These, built_with_cuda(), why_no_gpu() and card_of() are all that the trainer knows of a GPU.
// CMake compiles this folder's gpu.cpp, or its absent.cpp; tests link their own.

namespace posweep {

/// Whether this host has an NVIDIA driver or card with which CUDA cannot start.
bool gpu_is_unusable();

/// Opens card_of(resources.local_rank).
std::unique_ptr<Device> open_gpu(const Resources& resources, bool deterministic);

}  // namespace posweep
