#include <ATen/ops/arange.h>
#include <ATen/ops/rand.h>
#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>

#include "dist/failure_sync.h"
#include "support/progress.h"
#include "support/text.h"
#include "trainer/device/device.h"
#include "trainer/tools/benchmark.h"
#include "trainer/tools/doctor/doctor.h"

namespace posweep {
namespace {

/// Tests an all-reduce. It sums whole numbers, so that every summation order gives the same bits.
Finding try_a_sum(Collectives& collectives, at::Device device, Communicator& world) {
  const at::Tensor own =
      at::arange(GradientBuckets::kBucketValues, at::kFloat).remainder_(7).add_(world.rank());
  const at::Tensor by_mpi = own.clone();
  world.sum(std::span(by_mpi.data_ptr<float>(), by_mpi.numel()));
  const int ranks = world.size();
  bool right = by_mpi.equal(own.sub(world.rank()).mul(ranks).add(ranks * (ranks - 1) / 2));
  double seconds = 0;
  for (int round = 0; round < 2; ++round) {  // the first also sets up connections
    const at::Tensor values = own.to(device, at::kFloat, /*non_blocking=*/false, /*copy=*/true);
    world.barrier();
    const Stopwatch watch;
    collectives.start_sum(values);
    collectives.finish_sums();
    collectives.wait();
    seconds = watch.seconds();
    right = values.cpu().equal(by_mpi) && right;
  }
  return {.passed = right,
          .detail =
              right ? fmt::format("summed 32 MiB through {} on {} rank{} in {:.1f} ms",
                                  collectives.name(), ranks, ranks == 1 ? "" : "s", 1000 * seconds)
                    : "a sum over the ranks came out wrong"};
}

/// In bytes read and written per second.
double copy_rate(at::Device device, std::int64_t values) {
  constexpr int kCopies = 10;
  const at::Tensor from = at::rand({values}, device);
  const at::Tensor to = from.clone();
  to[0].item<double>();  // reading it waits for a GPU
  const Stopwatch watch;
  for (int copy = 0; copy < kCopies; ++copy) {
    to.copy_(from);
  }
  to[0].item<double>();
  return 2.0 * kCopies * static_cast<double>(from.nbytes()) / watch.seconds();
}

}  // namespace

bool check_devices(const DoctorContext& doctor) {
  Communicator& world = doctor.world;
  std::unique_ptr<Device> device;
  FailureSync failures(world);
  try {
    failures.attempt(
        [&] { device = open_device(doctor.spec().device_request(), doctor.resources); });
    failures.throw_if_any_failed();
    doctor.report({"device", true,
                   fmt::format("{} ({}), {} for this rank", device->name(), device->aten().str(),
                               human_bytes(device->memory_bytes()))});
    const std::string software = device->software();
    doctor.report({"versions", true,
                   fmt::format("posweep {}, LibTorch {}{}{}", POSWEEP_VERSION, TORCH_VERSION,
                               software.empty() ? "" : ", ", software)});
    // With one rank NCCL has nothing to sum, but the check still shows that it starts.
    if (const auto collectives =
            world.size() > 1 ? device->connect(world, 30) : device->own_collectives(world, 30)) {
      doctor.attempt("collective", [&] { return try_a_sum(*collectives, device->aten(), world); });
    }
  } catch (const AgreedFailure& failure) {
    doctor.report({"device", false, failure.what()});
    return false;
  }
  return true;
}

void check_rates(const DoctorContext& doctor) {
  doctor.attempt("rates", [&] {
    const bool bf16 = !doctor.small && doctor.has_bf16();
    const RunSpec spec = doctor.spec(bf16 ? "{train: {precision: bf16}}" : "{}");
    const double bytes = copy_rate(open_device(spec.device_request(), doctor.resources)->aten(),
                                   std::int64_t{1} << (doctor.small ? 24 : 28));
    const double flops = measure_matrix_rate(spec, doctor.resources, doctor.small);
    return Finding{.detail = fmt::format("copies at {:.0f} GB/s, {} products at {:.3g} TFLOP/s",
                                         bytes / 1e9, bf16 ? "bf16" : "float32", flops / 1e12),
                   .figures = Config::map({{"copy_bytes_per_second", Config::number(bytes)},
                                           {"matrix_flops", Config::number(flops)}})};
  });
}

}  // namespace posweep
