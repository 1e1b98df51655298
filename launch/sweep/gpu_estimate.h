#pragma once

#include <string>
#include <vector>

#include "launch/sweep/cost.h"

// What a sweep would take on a named GPU. It needs no such card, nor a CUDA build.

namespace posweep {

/// From its maker's data sheet.
struct GpuModel {
  const char* name;
  double gib;             // what CUDA finds of its memory
  double bf16_tflops;     // dense; 0 if it has no bf16
  double float32_tflops;  // without TF32
};

/// The card that a text such as "h100" or "NVIDIA_A100-SXM4-40GB" names, or null.
const GpuModel* find_gpu_model(const std::string& text);
std::vector<std::string> gpu_model_names();

/// Sets what each run would sustain on that card.
void assume_gpu(const GpuModel& gpu, const Plan& plan, std::vector<CostedRun>& runs);

/// A heading, and a row for each size with its memory, micro-batch and days.
std::string gpu_estimate(const GpuModel& gpu, const Plan& plan, const std::vector<CostedRun>& runs);

}  // namespace posweep
