#pragma once

#include <array>
#include <string>
#include <string_view>

#include "trainer/kernels/kernels.h"

namespace posweep {

struct TrialResult {
  bool sound = true;
  std::string detail;
};

inline constexpr std::array<std::string_view, 5> kTriedOperations = {
    "cross-entropy", "norms", "layers", "dropout", "attention"};

/// Compares one of kTriedOperations, and its gradients, with the reference in float64. Even the
/// `small` cases take each of our own GPU kernels.
TrialResult try_operation(std::string_view name, const Kernels& kernels, at::Device device,
                          bool small);

/// How our own GPU kernels fail the small cases on this device; empty if they pass.
std::string fault_of(const gpu::Launcher& own, at::Device device);

}  // namespace posweep
