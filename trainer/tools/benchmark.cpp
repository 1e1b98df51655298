#include "trainer/tools/benchmark.h"

#include <ATen/ops/rand.h>
#include <fmt/format.h>

#include <algorithm>

#include "datasets/memory.h"
#include "datasets/tokenizer.h"
#include "support/files.h"
#include "support/progress.h"
#include "support/random.h"
#include "support/yaml.h"
#include "trainer/device/device.h"
#include "trainer/kernels/product.h"
#include "trainer/run/run_cost.h"
#include "trainer/step/work_plan.h"
#include "trainer/tools/profiler.h"

namespace posweep {
namespace {

constexpr std::int64_t kWarmUpSteps = 2;
/// Thrown to end a timed run as a failure, so that it skips saving and evaluating its weights.
constexpr const char* kTimed = "all steps are timed";

}  // namespace

Config gpu_shape(const std::string& preset, bool bf16) {
  return parse_yaml(fmt::format("{{seq_len: 1024, train: {{batch_tokens: 65536, precision: {}}}}}",
                                bf16 ? "bf16" : "float32"),
                    preset)
      .merged_with(find_preset(preset).value());
}

std::shared_ptr<const Dataset> random_tokens(std::int64_t vocabulary_size, std::int64_t count) {
  std::vector<std::uint32_t> tokens(count);
  for (std::int64_t i = 0; i < count; ++i) {
    tokens[i] = static_cast<std::uint32_t>(RandomKey().below(vocabulary_size, i));
  }
  return dataset_from_tokens(
      vocabulary_size, tokens,
      {tokens.begin(), tokens.begin() + std::min<std::int64_t>(count, 1024)},
      vocabulary_size < 256 ? nullptr : load_tokenizer("byte-eot", ""));  // for document_mask
}

Speed measure_speed(const Config& settings, std::int64_t vocabulary_size, std::int64_t steps,
                    const Resources& resources, Communicator& group, const std::string& trace) {
  const std::int64_t timed = kWarmUpSteps + steps;
  const std::int64_t last = timed + (trace.empty() ? 0 : 2);
  const Config total = Config::integer(last + 1);
  const RunSpec spec = read_run_spec(settings.merged_with(Config::map(
      {{"train", Config::map({{"steps", total}})},
       {"eval", Config::map({{"every", total}})},
       {"parallel", Config::map({{"ranks_per_run", Config::integer(group.size())}})}})));
  const auto dataset = random_tokens(vocabulary_size, 4 * (spec.train.batch_tokens + 1));
  check_runnable(spec, *dataset);
  const RunCost cost = run_cost(spec, vocabulary_size);
  const auto device = open_device(spec.device_request(), resources);
  const bool gpu = !device->aten().is_cpu();
  const WorkPlan plan =
      plan_work(spec, cost.params, vocabulary_size, *device, group.size(), resources.threads);
  Speed speed{
      .flops_per_token = cost.flops_per_token,
      .estimated_bytes =
          MemoryModel(spec, cost.params, vocabulary_size, group.size(), gpu).peak_bytes(plan),
      .gpu = gpu};

  device->reset_peak_bytes();
  // From one step's end to the next's, so that all that a run does between steps counts.
  Stopwatch watch;
  const RunHooks hooks{.on_step = [&](const RunProgress& progress) {
    if (progress.step > kWarmUpSteps && progress.step <= timed) {
      speed.step_seconds.push_back(watch.seconds());
    }
    watch = {};
    if (progress.step == timed && !trace.empty()) {
      start_profiler(gpu);
    }
    if (progress.step == last) {
      if (!trace.empty()) {
        save_profile(trace);
      }
      speed.execution = *progress.execution;
      throw std::runtime_error(kTimed);
    }
  }};
  const TemporaryFolder folder;
  const RunState state =
      train_run({spec, *dataset, {}, RunFolder(folder.path()), resources, hooks}, group);
  speed.peak_bytes = device->peak_bytes();
  if (state.cause != kTimed) {
    throw std::runtime_error(std::string("the timed run ") + status_name(state.status) + ": " +
                             state.cause);
  }
  if (group.rank() != 0) {
    return speed;
  }
  std::vector<double> sorted = speed.step_seconds;
  std::ranges::sort(sorted);
  const double median = (sorted[(steps - 1) / 2] + sorted[steps / 2]) / 2;
  speed.tokens_per_second = static_cast<double>(spec.train.batch_tokens) / median;
  if (const auto peak = device->peak_flops(spec.train.precision)) {
    speed.mfu = speed.tokens_per_second * speed.flops_per_token / (*peak * group.size());
  }
  return speed;
}

double measure_matrix_rate(const RunSpec& spec, const Resources& resources, bool small) {
  const at::Device device = open_device(spec.device_request(), resources)->aten();
  const auto type = spec.train.precision == Precision::bf16 ? at::kBFloat16 : at::kFloat;
  const std::int64_t side = small ? 2048 : 8192;
  const at::Tensor matrix =
      at::rand({side, side}, at::TensorOptions(device).dtype(device.is_cpu() ? at::kFloat : type));
  const at::Tensor product = matrix.clone();
  double best = 0;
  const Stopwatch all;
  for (int round = 0; round < 3 || all.seconds() < 0.8; ++round) {
    const Stopwatch watch;
    multiply_into(product, matrix, matrix, /*add=*/false, device.is_cpu() ? type : at::kFloat);
    product[0][0].item<double>();  // reading it waits for a GPU
    best = std::max(best, 2 * static_cast<double>(side * side * side) / watch.seconds());
  }
  return best;
}

}  // namespace posweep
