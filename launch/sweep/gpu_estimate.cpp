#include "launch/sweep/gpu_estimate.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <regex>

#include "support/text.h"
#include "trainer/step/work_plan.h"

namespace posweep {
namespace {

// A name that contains another comes first.
constexpr std::array kGpus = {
    GpuModel{"b200", 178, 2250, 75},  GpuModel{"h200", 139, 989, 67},
    GpuModel{"h100", 79, 989, 67},    GpuModel{"a100-40gb", 39, 312, 19.5},
    GpuModel{"a100", 79, 312, 19.5},  GpuModel{"l40s", 44, 362, 91.6},
    GpuModel{"a6000", 47, 155, 38.7}, GpuModel{"a40", 44, 150, 37.4},
    GpuModel{"l4", 22, 121, 30.3},    GpuModel{"5090", 31, 209, 105},
    GpuModel{"4090", 23, 165, 82.6},  GpuModel{"3090", 23, 71, 35.6},
    GpuModel{"t4", 14.5, 0, 8.1}};

// These are assumptions, not measurements. A wide model sustains a share of the peak, and one of
// kHalfSpeedWidth half of that.
constexpr double kBf16Share = 0.45;
constexpr double kFloat32Share = 0.7;
constexpr double kHalfSpeedWidth = 256;
constexpr double kDay = 86400;
constexpr double kGib = 1 << 30;

/// The most that one GPU needs for any run of a size.
struct Need {
  std::int64_t gpus = 0;
  double bytes = 0;
  std::int64_t micro_batch = 0;
  double seconds = 0;

  void add(const GpuModel& gpu, const Plan& plan, const CostedRun& run) {
    const SweepCell& cell = plan.sweep.cells[run.row.run.task.cell];
    const std::int64_t ranks = cell.spec.parallel.ranks_per_run;
    const MemoryModel memory(cell.spec, run.row.run.size.params,
                             plan.data[cell.dataset].facts.vocabulary_size, ranks, /*gpu=*/true);
    const WorkPlan work =
        plan_work(cell.spec, memory, {.ranks = ranks, .gpu = true, .memory_bytes = gpu.gib * kGib});
    gpus = std::max(gpus, ranks);
    bytes = std::max(bytes, memory.peak_bytes(work));
    micro_batch = micro_batch == 0 ? work.micro_batch : std::min(micro_batch, work.micro_batch);
    seconds =
        std::max(seconds, run.flops * run.slowdown / run.gpu_rate / static_cast<double>(ranks));
  }
};

std::string days_text(double days) {
  return days < 1e-3 && days > 0 ? "<0.001" : human_count(days);
}

}  // namespace

const GpuModel* find_gpu_model(const std::string& text) {
  const auto* found = std::ranges::find_if(kGpus, [&](const GpuModel& gpu) {
    const std::string name = std::regex_replace(gpu.name, std::regex("-"), ".*");
    return std::regex_search(lowercase(text), std::regex(name + "(?![0-9])"));
  });
  return found == kGpus.end() ? nullptr : found;
}

std::vector<std::string> gpu_model_names() {
  std::vector<std::string> names;
  std::ranges::transform(kGpus, std::back_inserter(names), &GpuModel::name);
  return names;
}

void assume_gpu(const GpuModel& gpu, const Plan& plan, std::vector<CostedRun>& runs) {
  for (CostedRun& run : runs) {
    const RunSpec& spec = plan.sweep.cells[run.row.run.task.cell].spec;
    const bool bf16 = spec.train.precision == Precision::bf16;
    if (bf16 && gpu.bf16_tflops == 0) {
      throw InputError(fmt::format("the {} has no bf16; set train.precision: float32", gpu.name));
    }
    const auto width = static_cast<double>(spec.model.width);
    run.gpu_rate = 1e12 * width / (width + kHalfSpeedWidth) *
                   (bf16 ? kBf16Share * gpu.bf16_tflops : kFloat32Share * gpu.float32_tflops);
  }
}

std::string gpu_estimate(const GpuModel& gpu, const Plan& plan,
                         const std::vector<CostedRun>& runs) {
  std::vector<std::vector<std::string>> table = {
      {"size", "GPUs a run", "memory a GPU", "micro-batch", "days a run", "GPU-days left"}};
  std::string advice;
  for (const std::string& size : plan.sweep.names.levels[Axis::size]) {
    const std::vector<CostedRun> own = of_size(runs, size);
    Need need;
    for (const CostedRun& run : own) {
      need.add(gpu, plan, run);
    }
    if (need.bytes > (gpu.gib - 1) * kGib) {  // CUDA itself takes about a GiB.
      advice += fmt::format(
          "size {} does not fit; see train.micro_batch, train.recompute and "
          "parallel.shard_optimizer\n",
          size);
    }
    if (!own.empty()) {
      table.push_back(
          {size, fmt::to_string(need.gpus), human_bytes(need.bytes),
           fmt::to_string(need.micro_batch), days_text(need.seconds / kDay),
           range_text(gpu_hours_left(own), [](double hours) { return days_text(hours / 24); })});
    }
  }
  return fmt::format("Estimates for the {} ({:g} GiB), not measured:\n{}{}", gpu.name, gpu.gib,
                     text_table(table), advice);
}

}  // namespace posweep
