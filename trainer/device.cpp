#include "trainer/device.h"

#include <fstream>

#include "support/errors.h"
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

  std::unique_ptr<Collectives> connect(Communicator& group,
                                       double /*timeout_seconds*/) const override {
    return host_collectives(group);
  }

 private:
  int sharers_;
};

}  // namespace

void check_device(DeviceChoice choice) {
  if (choice == DeviceChoice::cuda) {
    throw InputError("device is cuda, but this posweep was built without CUDA; set device: cpu");
  }
}

std::unique_ptr<Processor> open_processor(const RunSpec& spec, const Resources& resources) {
  check_device(spec.device);
  use_threads(resources.threads);
  release_free_memory();  // what the run before this one left
  return std::make_unique<Cpu>(resources);
}

}  // namespace posweep
