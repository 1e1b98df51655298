#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "datasets/memory.h"
#include "dist/failure_sync.h"
#include "support/files.h"
#include "support/yaml.h"
#include "trainer/device/device.h"
#include "trainer/tools/benchmark.h"
#include "trainer/tools/doctor/doctor.h"

namespace posweep {
namespace {

/// Runs on the bytes of the doctor's text, in a folder that they share.
class Runs {
 public:
  explicit Runs(const DoctorContext& doctor) : doctor_(doctor) {
    std::vector<std::uint32_t> bytes;
    for (const char c : doctor.text) {
      bytes.push_back(static_cast<unsigned char>(c));
    }
    constexpr std::ptrdiff_t kHeldOut = 16'384;
    dataset_ = std::ssize(bytes) < 4 * kHeldOut
                   ? random_tokens(256, 4 * kHeldOut)
                   : dataset_from_tokens(256, {bytes.begin(), bytes.end() - kHeldOut},
                                         {bytes.end() - kHeldOut, bytes.end()});
  }

  /// The sizes `3m` and `100k`, with `changes`.
  Config settings(const std::string& changes) const {
    return doctor_
        .settings(doctor_.small ? "{seq_len: 64, model: {layers: 2, width: 64, heads: 2}, "
                                  "train: {steps: 40, batch_tokens: 512, lr: 3e-3}, eval: {every: "
                                  "40, max_tokens: 2048}}"
                                : "{seq_len: 256, model: {layers: 4, width: 256, heads: 4}, "
                                  "train: {steps: 200, batch_tokens: 16384}}")
        .merged_with(parse_yaml(changes, "doctor"));
  }

  /// Goes on with the run `name` until it ends, or has taken `stop_after` steps.
  RunState train(const std::string& name, const std::string& changes, Communicator& group,
                 std::int64_t stop_after = 0) {
    const RunFolder folder(group.broadcast(folder_.path() / name));
    std::filesystem::create_directories(folder.path());
    std::int64_t step = 0;
    const RunHooks hooks{.stop_requested = [&] { return stop_after > 0 && step >= stop_after; },
                         .on_step =
                             [&](const RunProgress& now) {
                               step = now.step;
                               execution_ = *now.execution;
                             }};
    RunState state = train_run(
        {read_run_spec(settings(changes)), *dataset_, {}, folder, doctor_.resources, hooks}, group);
    if (state.status != (stop_after > 0 ? RunStatus::stopped : RunStatus::done)) {
      throw AgreedFailure(fmt::format("the run {}: {}", status_name(state.status), state.cause));
    }
    return state;
  }

  double loss(const std::string& name, const std::string& changes) {
    return train(name, changes, *single_process()).loss.value_or(NAN);
  }

  /// Of the latest step.
  const Config& execution() const { return execution_; }

 private:
  const DoctorContext& doctor_;
  std::shared_ptr<const Dataset> dataset_;
  TemporaryFolder folder_;
  Config execution_;
};

Finding try_resuming(Runs& runs, const std::string& encoding, const std::string& precision) {
  const std::string changes = fmt::format(
      "{{encoding: {}, model: {{dropout: 0.1}}, train: {{steps: 30, precision: {}, "
      "deterministic: true}}}}",
      encoding, precision);
  runs.train(encoding + "-stopped", changes, *single_process(), 13);
  const double resumed = runs.loss(encoding + "-stopped", changes);
  const double unbroken = runs.loss(encoding + "-unbroken", changes);
  return {.passed = resumed == unbroken,
          .detail = fmt::format("loss {} after a stop, {} without", resumed, unbroken)};
}

Finding try_without_memory(const DoctorContext& doctor, Runs& runs) {
  const std::string changes =
      fmt::format("{{train: {{steps: 3, batch_tokens: {}}}}}", doctor.small ? 8192 : 131'072);
  const auto device = open_device(doctor.spec().device_request(), doctor.resources);
  constexpr double kAll = std::numeric_limits<double>::infinity();
  if (!device->limit_memory(kAll)) {
    return {.detail = "only a GPU's memory can be limited", .skipped = true};
  }
  device->reset_peak_bytes();
  const double roomy = runs.loss("roomy", changes);
  const std::string planned = runs.execution().at("micro_batch").scalar();
  device->limit_memory(device->peak_bytes() / 3);
  const double tight = runs.loss("tight", changes);
  device->limit_memory(kAll);
  const std::string taken = runs.execution().at("micro_batch").scalar();
  return {.passed = taken != planned && std::abs(tight - roomy) < 1e-4,
          .detail = fmt::format("the micro-batch fell from {} to {}, and the loss moved by {:.0e}",
                                planned, taken, std::abs(tight - roomy))};
}

}  // namespace

void check_training(const DoctorContext& doctor) {
  Runs runs(doctor);
  const std::string precision = doctor.has_bf16() ? "bf16" : "float32";
  doctor.attempt("learning", [&] {
    const double plain = runs.loss("plain", "{train: {kernels: plain}}");
    const double fused = runs.loss("fused", "{train: {precision: " + precision + "}}");
    const Config* graph = runs.execution().find("graph");
    return Finding{.passed = std::abs(fused / plain - 1) < 0.01,
                   .detail = fmt::format(
                       "loss {:.4f} in {}{}, {:.4f} on plain kernels in float32", fused, precision,
                       graph != nullptr && graph->as_flag("graph") ? " as a graph" : "", plain)};
  });
  for (const std::string encoding : {"rope", "t5", "fox"}) {
    doctor.attempt("resuming " + encoding, [&] {
      return try_resuming(runs, encoding, doctor.has_gpu() ? precision : "float32");
    });
  }
  doctor.attempt("lack of memory", [&] { return try_without_memory(doctor, runs); });
}

void check_ranks(const DoctorContext& doctor) {
  Communicator& world = doctor.world;
  Runs runs(doctor);
  for (const std::string sharded : {"false", "true"}) {
    doctor.attempt(sharded == "true" ? "one run, sharded" : "one run", [&] {
      const std::string changes =
          "{train: {steps: 10}, parallel: {timeout: 60, shard_optimizer: " + sharded + "}}";
      const double together = runs.train("all" + sharded, changes, world).loss.value_or(NAN);
      const double difference = std::abs(together - runs.loss("alone", changes));
      return Finding{.passed = difference < 1e-4,
                     .detail = fmt::format("the loss on {} ranks differs from one's by {:.0e}",
                                           world.size(), difference)};
    });
  }
  doctor.attempt("scaling", [&] {
    // Each rank has the same work in both, and the lone ranks too run side by side.
    const auto speed = [&](Communicator& group) {
      const Config shape =
          doctor.small ? runs.settings("{}") : gpu_shape("125m", doctor.has_bf16());
      const std::int64_t tokens = doctor.small ? 4096 : 32'768;
      const Config batch = parse_yaml(
          fmt::format("{{train: {{batch_tokens: {}}}}}", tokens * group.size()), "doctor");
      return measure_speed(doctor.settings("{}").merged_with(shape).merged_with(batch),
                           doctor.small ? 256 : kGpt2Vocabulary, 5, doctor.resources, group);
    };
    double apart = speed(*single_process()).tokens_per_second;
    world.sum({&apart, 1});
    const Speed together = speed(world);
    if (world.rank() > 0) {
      return Finding();
    }
    return Finding{.detail = fmt::format(
                       "one run on {} ranks, through {}, has {:.0f}% of the speed of one each",
                       world.size(), together.execution.at("collectives").scalar(),
                       100 * together.tokens_per_second / apart),
                   .figures = Config::map(
                       {{"efficiency", Config::number(together.tokens_per_second / apart)}})};
  });
}

}  // namespace posweep
