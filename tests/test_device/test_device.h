#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>

#include "trainer/kernels/device_kernels.h"
#include "trainer/kernels/tensors.h"

// A stand-in for a GPU, on which the trainer takes every branch that it takes on a real one. A
// program that links it gets it for `device: cuda`. The CPU does the arithmetic, but the host
// cannot read its memory, and an operation that mixes its tensors with the host's is refused.
// It cannot show races between streams, or how fast or exact CUDA's kernels are.

namespace posweep::testing {

inline constexpr c10::DeviceType kTestDevice = c10::DeviceType::PrivateUse1;

struct DeviceCounts {
  std::int64_t operations = 0;
  std::int64_t waits = 0;  // copies to the host, blocking uploads and reads of a value
  double bytes = 0;        // that operations read and wrote
  std::map<std::string, std::int64_t> by_name;
};

struct TestDevice {
  DeviceCounts counts;
  double live_bytes = 0;
  double peak_bytes = 0;
  double limit_bytes = std::numeric_limits<double>::infinity();  // beyond it, allocations fail
  /// A lasting fault, as CUDA's are: from the nth operation of this name on, all of them fail.
  std::string fatal_operation;
  std::int64_t fatal_count = 1;
  bool broken = false;
  bool triton_kernels = false;  // whether it offers ours, which are slow here
  bool graphs = false;          // whether it offers capture()
};

/// Registers the device with LibTorch when first called.
TestDevice& test_device();

/// Starts Triton's interpreter when first called.
const gpu::Launcher* interpreted_kernels(at::ScalarType narrow_type = at::kBFloat16);

/// A Capture with the rules of a CUDA graph. It freezes host values and addresses, refuses copies
/// from and to the host, and will not replay over memory that has been freed since.
std::function<void()> capture(const std::function<void()>& work);
bool is_capturing();
/// In a capture: x's memory, as an operation that is replayed may hold it.
at::Tensor frozen(const at::Tensor& x);
void record(std::function<void()> operation);
/// Does an operation whose results are among its tensors, and in a capture records it.
void perform(const Tensors& tensors, const std::function<void(const Tensors&)>& operation);

/// Counts an operation, or throws if the device is broken.
void note_operation(const std::string& name);

/// While one exists, this thread's copies are the device's own work, and are not counted.
struct Uncounted {
  Uncounted();
  Uncounted(const Uncounted&) = delete;
  Uncounted& operator=(const Uncounted&) = delete;
  ~Uncounted();
};

}  // namespace posweep::testing
