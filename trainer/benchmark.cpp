#include "trainer/benchmark.h"

#include <ATen/ops/rand.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "datasets/memory.h"
#include "support/progress.h"
#include "support/random.h"
#include "trainer/device.h"
#include "trainer/kernels/product.h"
#include "trainer/run_cost.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::int64_t kWarmUpSteps = 2;

std::shared_ptr<const Dataset> random_tokens(std::int64_t vocabulary_size, std::int64_t count) {
  std::vector<std::uint32_t> tokens(count);
  for (std::int64_t i = 0; i < count; ++i) {
    tokens[i] = static_cast<std::uint32_t>(RandomKey().below(vocabulary_size, i));
  }
  return dataset_from_tokens(vocabulary_size, tokens, {tokens.begin(), tokens.begin() + 2});
}

fs::path new_temporary_folder() {
  std::string name = fs::temp_directory_path() / "posweep-bench-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot create " + name);
  }
  return name;
}

}  // namespace

Speed measure_speed(const Config& settings, std::int64_t vocabulary_size, std::int64_t steps,
                    const EncodingTable& encodings, const Resources& resources,
                    Communicator& group) {
  const Config total = Config::integer(kWarmUpSteps + steps);
  const RunSpec spec = read_run_spec(
      settings.merged_with(Config::map(
          {{"train", Config::map({{"steps", total}})},
           {"eval", Config::map({{"every", total}})},
           {"parallel", Config::map({{"ranks_per_run", Config::integer(group.size())}})}})),
      encodings);
  const auto dataset = random_tokens(vocabulary_size, 4 * (spec.train.batch_tokens + 1));
  check_runnable(spec, *dataset);
  const RunCost cost = run_cost(spec, vocabulary_size, encodings, resources.threads);
  Speed speed{.flops_per_token = cost.flops_per_token, .estimated_bytes = cost.memory_bytes};

  const auto processor = open_processor(spec, resources);
  processor->reset_peak_bytes();
  // From one step's end to the next's, so that all that a run does between steps counts.
  Stopwatch watch;
  const RunHooks hooks{.on_step = [&](const RunProgress& progress) {
    if (progress.step > kWarmUpSteps) {
      speed.step_seconds.push_back(watch.seconds());
    }
    watch = {};
  }};
  const RunFolder folder(group.rank() == 0 ? new_temporary_folder() : fs::path());
  const RunState state =
      train_run({spec, *dataset, {}, encodings, folder, resources, hooks}, group);
  speed.peak_bytes = processor->peak_bytes();
  if (group.rank() != 0) {
    return speed;
  }
  fs::remove_all(folder.path());
  if (state.status != RunStatus::done) {
    throw std::runtime_error(std::string("the timed run ") + status_name(state.status) + ": " +
                             state.cause);
  }
  std::vector<double> sorted = speed.step_seconds;
  std::ranges::sort(sorted);
  const double median = (sorted[(steps - 1) / 2] + sorted[steps / 2]) / 2;
  speed.tokens_per_second = static_cast<double>(spec.train.batch_tokens) / median;
  return speed;
}

double measure_matrix_rate(const RunSpec& spec, const Resources& resources) {
  const at::Device device = open_processor(spec, resources)->device();
  const bool bf16 = spec.train.precision == Precision::bf16;
  const std::int64_t side = device.is_cpu() ? 2048 : 8192;
  const at::Tensor matrix =
      at::rand({side, side}, at::TensorOptions(device).dtype(bf16 ? at::kBFloat16 : at::kFloat));
  const at::Tensor product = matrix.clone();
  double best = 0;
  const Stopwatch all;
  for (int round = 0; round < 3 || all.seconds() < 0.8; ++round) {
    const Stopwatch watch;
    multiply_into(product, matrix, matrix);
    product[0][0].item<double>();  // reading it waits for a GPU
    best = std::max(best, 2 * static_cast<double>(side * side * side) / watch.seconds());
  }
  return best;
}

}  // namespace posweep
