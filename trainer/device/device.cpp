#include "trainer/device/device.h"

#include <ATen/ops/ones.h>
#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "dist/failure_sync.h"
#include "support/control_groups.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"
#include "trainer/device/cuda/gpu.h"
#include "trainer/device/kernel_trials.h"
#include "trainer/kernels/cpu/simd/rows.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

class Cpu final : public Device {
 public:
  explicit Cpu(const Resources& resources) : sharers_(resources.local_ranks) {}

  at::Device aten() const override { return at::kCPU; }
  std::string name() const override { return cpu::instruction_set() + " CPU"; }
  double memory_bytes() const override { return host_memory_bytes() / sharers_; }

  double peak_bytes() const override {
    std::ifstream status("/proc/self/status");
    double kibibytes = 0;
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    status >> kibibytes;
    return 1024 * kibibytes;
  }

  void reset_peak_bytes() const override {
    release_free_memory();
    std::ofstream("/proc/self/clear_refs") << 5;  // 5 makes Linux reset the peak resident size
  }

 private:
  int sharers_;
};

}  // namespace

std::unique_ptr<Collectives> Device::connect(Communicator& group, double timeout_seconds) const {
  const std::vector<std::string> kinds = group.all_gather(aten().is_cpu() ? "cpu" : "gpu");
  if (std::ranges::count(kinds, kinds[0]) != group.size()) {
    throw AgreedFailure(
        "some of this run's ranks have a GPU and some have none; give each one, or "
        "set device: cpu");
  }
  auto own = group.size() > 1 ? own_collectives(group, timeout_seconds) : nullptr;
  return own ? std::move(own) : host_collectives(group);
}

DeviceKernels Device::tried_kernels() const {
  DeviceKernels usable = kernels();
  if (!aten().is_cpu()) {
    trials_ = trials_ ? trials_ : std::make_shared<KernelTrials>(*this);
    usable.trusts = std::bind_front(&KernelTrials::passes, trials_);
  }
  return usable;
}

bool has_nvidia_device() {
  std::error_code absent;
  return !std::filesystem::is_empty("/proc/driver/nvidia/gpus", absent) && !absent;
}

bool takes_gpu(DeviceChoice choice) {
  if (choice == DeviceChoice::cpu) {
    return false;
  }
  const std::string why_not = why_no_gpu();
  if (choice == DeviceChoice::cuda && !why_not.empty()) {
    throw InputError("device is cuda, but " + why_not);
  }
  if (gpu_is_unusable()) {
    throw InputError(why_not + "; or, to train without the GPU, set device: cpu");
  }
  return why_not.empty();
}

void check_device(const DeviceRequest& request, const Resources& resources) {
  if (!takes_gpu(request.choice)) {
    return;
  }
  const Card card = card_of(resources.local_rank);
  if (card.too_old) {
    throw InputError(fmt::format(
        "the {} has compute capability {}.{}, which this posweep's torch has no code for; for a "
        "V100, "
        "install the wheel of `scripts/build-wheel wheels --torch 2.10.0`, which has CUDA 12; or "
        "set device: cpu",
        card.name, card.capability / 10, card.capability % 10));
  }
  if (variable("NVIDIA_TF32_OVERRIDE") == "1") {
    throw InputError(
        "NVIDIA_TF32_OVERRIDE=1 makes cuBLAS round float32 products to 10 bits, whatever posweep "
        "asks; unset it, and for speed set train.precision: bf16");
  }
  if (request.precision == Precision::bf16 && !card.has_bf16()) {
    throw InputError(
        fmt::format("train.precision is bf16, which needs compute capability 8.0, but the {} has "
                    "{}.{}; set it to float32",
                    card.name, card.capability / 10, card.capability % 10));
  }
}

std::string device_fault(DeviceChoice choice, const Resources& resources) {
  try {
    if (takes_gpu(choice)) {
      const at::Device device = open_gpu(resources, /*deterministic=*/false)->aten();
      TORCH_CHECK(at::ones({64}, device).sum().eq(64).item<bool>(), "a sum came out wrong");
    }
    return "";
  } catch (const std::exception& error) {
    const Card card = card_of(resources.local_rank);
    return fmt::format("the {} ({}) on {} does not work: {}", card.name, card.uuid, host_name(),
                       split(error.what(), '\n').front());
  }
}

std::unique_ptr<Device> open_device(const DeviceRequest& request, const Resources& resources) {
  check_device(request, resources);
  use_threads(resources.threads);
  release_free_memory();  // what the run before this one left
  if (takes_gpu(request.choice)) {
    return open_gpu(resources, request.deterministic);
  }
  return std::make_unique<Cpu>(resources);
}

}  // namespace posweep
