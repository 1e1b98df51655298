#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <string>

#include "dist/communicator.h"
#include "dist/tensors/collectives.h"
#include "trainer/device/choice.h"
#include "trainer/kernels/device_kernels.h"

namespace posweep {

class KernelTrials;

/// What a rank computes on. The rest of the trainer is the same for every kind.
class Device {
 public:
  virtual ~Device() = default;

  virtual at::Device aten() const = 0;
  /// Its model, such as "AVX2 CPU": results are bit-identical only on the same one.
  virtual std::string name() const = 0;
  /// The versions of its driver and libraries, for a bug report.
  virtual std::string software() const { return ""; }
  /// This rank's share of the device's memory.
  virtual double memory_bytes() const = 0;
  /// This process's peak memory use on the device since the last reset.
  virtual double peak_bytes() const = 0;
  virtual void reset_peak_bytes() const = 0;
  /// The vendor's peak FLOP/s for matrix products, if known.
  virtual std::optional<double> peak_flops(Precision /*precision*/) const { return {}; }
  virtual DeviceKernels kernels() const { return {}; }
  /// Makes this process run out of memory beyond so many bytes. False where it cannot.
  virtual bool limit_memory(double /*bytes*/) const { return false; }
  /// Every rank of the group calls this together. A mix of CPUs and GPUs is an AgreedFailure.
  std::unique_ptr<Collectives> connect(Communicator& group, double timeout_seconds) const;

  /// The device's native collectives, such as NCCL. Null if it has none that this group can use.
  virtual std::unique_ptr<Collectives> own_collectives(Communicator& /*group*/,
                                                       double /*timeout_seconds*/) const {
    return nullptr;
  }
  /// kernels(), trusting on a GPU only the cases that pass their trial.
  DeviceKernels tried_kernels() const;
  /// Null until a GPU's tried_kernels() is called.
  const KernelTrials* trials() const { return trials_.get(); }

 private:
  mutable std::shared_ptr<KernelTrials> trials_;
};

/// Also sets the process's threads. A device that was asked for and is missing is an InputError.
std::unique_ptr<Device> open_device(const DeviceRequest& request, const Resources& resources);

}  // namespace posweep
