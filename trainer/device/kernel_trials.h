#pragma once

#include <map>
#include <mutex>
#include <string>

#include "trainer/device/device.h"

namespace posweep {

/// Decides which fused kernels a run may use on its card. Each case is tried when the run first
/// reaches it. That happens in a child process, since a CUDA fault lasts as long as its process,
/// and the verdict is kept on disk for this card, driver and build.
class KernelTrials {
 public:
  explicit KernelTrials(const Device& device);

  bool passes(const KernelCase& wanted);

  /// Maps the text of each case that this run may not use to the reason.
  std::map<std::string, std::string> faults() const;
  /// The time that the run has spent waiting for trials.
  double seconds() const;

 private:
  std::string look_up_or_try(const KernelCase& wanted) const;

  at::Device device_;
  DeviceKernels offered_;
  int local_rank_;
  std::string card_;  // GPU and host, for messages
  std::string key_;
  mutable std::mutex mutex_;                   // the backward pass has a thread of its own
  std::map<std::string, std::string> causes_;  // empty for a case that passed
  double seconds_ = 0;
};

}  // namespace posweep
