// What trainer/device/cuda/ would define. POSWEEP_TEST_DEVICE holds the card's settings, in YAML:
//   memory      bytes that it claims to have (8e9)
//   free        bytes beyond which allocations fail (all)
//   own         1 to offer our own kernels (0)
//   graphs      1 to offer them (0)
//   cards       that the host's ranks take in turn (64)
//   fatal, at   the operation whose nth call breaks it for good (none, 1)
//   ranks       the local ranks to which `free` and `fatal` apply (all)

#include <algorithm>

#include "support/process.h"
#include "support/yaml.h"
#include "tests/test_device/test_device.h"
#include "trainer/device/cuda/gpu.h"

namespace posweep {
namespace {

using testing::test_device;

const Config& settings() {
  static const Config given = parse_yaml("{" + variable("POSWEEP_TEST_DEVICE") + "}", "the device");
  return given;
}

double number(const char* key, double default_value) {
  const Config* value = settings().find(key);
  return value == nullptr ? default_value : value->as_number(key);
}

void plant_faults(int local_rank) {
  const Config* ranks = settings().find("ranks");
  if (ranks != nullptr &&
      std::ranges::count(ranks->as_list(), std::to_string(local_rank), &Config::scalar) == 0) {
    return;
  }
  test_device().limit_bytes = number("free", test_device().limit_bytes);
  if (const Config* fatal = settings().find("fatal")) {
    test_device().fatal_operation = fatal->scalar();
    test_device().fatal_count = static_cast<std::int64_t>(number("at", 1));
  }
}

class TestGpu final : public Device {
 public:
  TestGpu(int sharers, bool deterministic) : sharers_(sharers), deterministic_(deterministic) {}

  at::Device aten() const override { return {testing::kTestDevice, 0}; }
  std::string name() const override { return "test device"; }
  double memory_bytes() const override { return number("memory", 8e9) / sharers_; }
  double peak_bytes() const override { return test_device().peak_bytes; }
  void reset_peak_bytes() const override { test_device().peak_bytes = test_device().live_bytes; }

  DeviceKernels kernels() const override {
    const bool own = test_device().triton_kernels || number("own", 0) == 1;
    return {
        .cudnn = !deterministic_,
        .triton = own ? testing::interpreted_kernels() : nullptr,
        .capture = test_device().graphs || number("graphs", 0) == 1 ? testing::capture : nullptr};
  }

  bool limit_memory(double bytes) const override {
    test_device().limit_bytes = bytes;
    return true;
  }

 private:
  int sharers_;
  bool deterministic_;
};

}  // namespace

bool built_with_cuda() { return true; }

bool gpu_is_unusable() { return false; }

std::string why_no_gpu() { return ""; }

Card card_of(int local_rank) {
  return {"card-" + std::to_string(local_rank % static_cast<int>(number("cards", 64))),
          "test device", /*capability=*/90};
}

std::unique_ptr<Device> open_gpu(const Resources& resources, bool deterministic) {
  test_device();
  plant_faults(resources.local_rank);
  return std::make_unique<TestGpu>(resources.gpu_sharers, deterministic);
}

}  // namespace posweep
