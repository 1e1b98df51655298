#include "trainer/device.h"

#include <algorithm>
#include <fstream>

#include "dist/agreement.h"
#include "support/errors.h"
#include "trainer/cuda/gpu.h"
#include "trainer/kernels/cpu/rows.h"
#include "trainer/kernels/threads.h"
#include "trainer/work_plan.h"

namespace posweep {
namespace {

class Cpu final : public Processor {
 public:
  explicit Cpu(const Resources& resources) : sharers_(resources.local_ranks) {}

  at::Device device() const override { return at::kCPU; }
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
    std::ofstream("/proc/self/clear_refs") << 5;  // the kernel's code for just that
  }

 private:
  std::unique_ptr<Collectives> connect_alike(Communicator& group,
                                             double /*timeout_seconds*/) const override {
    return host_collectives(group);
  }

  int sharers_;
};

}  // namespace

std::unique_ptr<Collectives> Processor::connect(Communicator& group, double timeout_seconds) const {
  const std::vector<std::string> kinds = group.all_gather(device().is_cpu() ? "cpu" : "gpu");
  if (std::ranges::count(kinds, kinds[0]) != group.size()) {
    throw AgreedFailure(
        "some of this run's ranks have a GPU and some have none; give each one, or "
        "set device: cpu");
  }
  return connect_alike(group, timeout_seconds);
}

bool takes_gpu(DeviceChoice choice) {
  if (choice == DeviceChoice::cuda && !why_no_gpu().empty()) {
    throw InputError("device is cuda, but " + why_no_gpu());
  }
  return choice != DeviceChoice::cpu && why_no_gpu().empty();
}

std::unique_ptr<Processor> open_processor(const RunSpec& spec, const Resources& resources) {
  const bool gpu = takes_gpu(spec.device);
  use_threads(resources.threads);
  release_free_memory();  // what the run before this one left
  if (gpu) {
    return open_gpu(resources, spec.train.deterministic);
  }
  return std::make_unique<Cpu>(resources);
}

}  // namespace posweep
