#pragma once

#include <cstdint>
#include <limits>

#include "trainer/kernels/device_kernels.h"
#include "trainer/step/options.h"

namespace posweep {

class Device;

/// What one rank of a run has to work with.
struct Capacity {
  std::int64_t ranks = 1;
  std::int64_t threads = 1;
  bool gpu = false;
  double memory_bytes = std::numeric_limits<double>::infinity();
  DeviceKernels kernels;
};

/// How a rank gets through its share of a batch. It follows from the run and the Capacity alone,
/// never from timing, since it decides the order in which gradients are summed.
struct WorkPlan {
  /// Copies of the model that work side by side, a thread each, with gradients of their own. With
  /// one, the threads share each operation instead.
  std::int64_t workers = 1;
  std::int64_t micro_batch = 1;  // sequences
  DeviceKernels kernels;
};

/// A rank's memory, from the sizes of the buffers that training holds: on a CPU the whole process,
/// on a GPU its tensors.
class MemoryModel {
 public:
  MemoryModel(const StepSpec& spec, std::int64_t params, std::int64_t vocabulary_size,
              std::int64_t ranks, bool gpu = false);

  double peak_bytes(const WorkPlan& plan) const;
  std::int64_t params() const { return params_; }

 private:
  std::int64_t params_;
  double shared_bytes_;
  double worker_bytes_;
  double sequence_bytes_;
  double logit_bytes_per_sequence_;
  double max_logit_bytes_;
};

WorkPlan plan_work(const StepSpec& spec, const MemoryModel& memory, const Capacity& capacity);

/// For one of `ranks` ranks that compute on such devices, with so many threads each.
WorkPlan plan_work(const StepSpec& spec, std::int64_t params, std::int64_t vocabulary_size,
                   const Device& device, std::int64_t ranks, std::int64_t threads);

}  // namespace posweep
