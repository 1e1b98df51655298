#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "support/text.h"
#include "trainer/device/device.h"
#include "trainer/kernels/trials.h"
#include "trainer/tools/doctor/doctor.h"

namespace posweep {
namespace {

using Cases = std::vector<KernelCase>;

Cases attention_cases(bool small) {
  Cases cases;
  for (const std::int64_t length : small ? std::vector<std::int64_t>{1, 63, 130}
                                         : std::vector<std::int64_t>{1, 63, kTrialLength, 8192}) {
    for (const int width : length < 100 ? std::vector{32} : std::vector{32, 64, 96, 128}) {
      for (const char* traits :
           {"", ", bias", ", bias, both ways", ", gates", ", dropout", ", bias, dropout",
            ", window", ", documents", ", sinks, window", ", bias, window"}) {
        if (!small || width != 128) {
          cases.emplace_back(
              fmt::format("attention, width {}, length {}{}", width, length, traits));
        }
      }
    }
  }
  return cases;
}

/// The test cases, grouped by operation. Even the `small` set covers every Triton kernel.
std::vector<Cases> all_cases(bool small) {
  const auto each = [](const std::vector<int>& sizes, const std::vector<std::string>& patterns) {
    Cases cases;
    for (const int size : sizes) {
      for (const std::string& pattern : patterns) {
        cases.emplace_back(fmt::format(fmt::runtime(pattern), size, size / 2));
      }
    }
    return cases;
  };
  return {each({2, 65, small ? 17'000 : 50'257}, {"cross-entropy, vocabulary {}"}),
          each({8, 100, 112, 256, 400, 768, 2048, 2560}, {"norm, width {}"}),
          each({8, 100, small ? 144 : 3072},
               {"activation, width {}, kind 0", "activation, width {}, kind 1",
                "activation, width {}, kind 2", "activation, width {}, kind 3, gated"}),
          {KernelCase("dropout")},
          each({32, 64, 96}, {"rotation, width {}, pairs {}, heads 3",
                              "rotation, width {}, pairs {}, heads 3, neighbours"}),
          attention_cases(small)};
}

Finding try_all(const Cases& cases, bool float32, at::Device device, const DeviceKernels& offered) {
  double worst = 0;
  std::set<std::string> taken;
  for (KernelCase tried : cases) {
    const TrialResult result = try_case(tried.with("float32", float32), device, offered);
    if (!result.fault.empty()) {
      return {.passed = false, .detail = fmt::format("{}: {}", tried.text(), result.fault)};
    }
    worst = std::max(worst, result.error);
    taken.insert(result.attention);
  }
  taken.erase("");
  return {.detail = fmt::format("{} case{} within {:.0e} of float64{}{}", cases.size(),
                                cases.size() == 1 ? "" : "s", worst, taken.empty() ? "" : ", on ",
                                join({taken.begin(), taken.end()}, ", "))};
}

}  // namespace

void check_kernels(const DoctorContext& doctor) {
  const auto device = open_device(doctor.spec().device_request(), doctor.resources);
  DeviceKernels own = device->kernels();
  own.multiprocessors = doctor.small ? 1 : own.multiprocessors;
  DeviceKernels library = own;
  library.triton = nullptr;
  const auto try_way = [&](const std::string& way, const DeviceKernels& offered) {
    for (const Cases& cases : all_cases(doctor.small)) {
      doctor.attempt(fmt::format("{}, {}", cases[0].operation(), way),
                     [&] { return try_all(cases, way == "float32", device->aten(), offered); });
    }
  };
  try_way("float32", library);
  if (doctor.has_bf16()) {
    try_way("bf16", library);
  }
  if (own.triton != nullptr) {
    try_way("own", own);
  }
}

}  // namespace posweep
