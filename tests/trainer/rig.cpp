#include "tests/trainer/rig.h"

#include <ATen/ops/tensor.h>
#include <c10/core/GradMode.h>

#include <limits>

#include "datasets/memory.h"
#include "support/process.h"
#include "support/yaml.h"
#include "trainer/device/choice.h"
#include "trainer/run/run_cost.h"
#include "trainer/step/objective.h"

namespace posweep::testing {
namespace {

/// Another dataset, with its batches changed.
class ChangedBatches final : public Dataset {
 public:
  using Change = std::function<void(Batch&, bool training)>;

  ChangedBatches(std::shared_ptr<const Dataset> inner, std::string name, Change change)
      : inner_(std::move(inner)), name_(std::move(name)), change_(std::move(change)) {}

  Batch training_batch(std::int64_t seed, std::int64_t length, std::int64_t first,
                       std::int64_t count) const override {
    Batch batch = inner_->training_batch(seed, length, first, count);
    change_(batch, true);
    return batch;
  }

  std::int64_t vocabulary_size() const override { return inner_->vocabulary_size(); }
  std::string fingerprint() const override { return name_ + " " + inner_->fingerprint(); }
  std::string fingerprint(Split split) const override { return inner_->fingerprint(split); }
  std::int64_t token_count(Split split) const override { return inner_->token_count(split); }
  std::int64_t window_count(Split split, const WindowPlan& plan) const override {
    return inner_->window_count(split, plan);
  }
  Batch evaluation_batch(Split split, const WindowPlan& plan, std::int64_t first,
                         std::int64_t count) const override {
    Batch batch = inner_->evaluation_batch(split, plan, first, count);
    change_(batch, false);
    return batch;
  }
  TextSize text_size(Split split, std::int64_t max_tokens, int subset) const override {
    return inner_->text_size(split, max_tokens, subset);
  }
  std::vector<std::string> subset_names() const override { return inner_->subset_names(); }

 private:
  std::shared_ptr<const Dataset> inner_;
  std::string name_;
  Change change_;
};

void ignore_some_targets(Batch& batch, bool training) {
  for (std::int64_t place = 0; training && place < batch.rows * batch.length; ++place) {
    const std::int64_t sample = batch.sample_ids[place / batch.length];
    if (RandomKey(sample).uniform(place % batch.length) < static_cast<double>(sample % 3) / 2) {
      batch.targets[place] = kIgnoredTarget;
    }
  }
}

/// Two streams, which the PyTorch reference works out from the tokens too. A task keeps its own.
void add_position_ids(Batch& batch, bool /*training*/) {
  if (!batch.positions.empty()) {
    return;
  }
  for (const std::int64_t stream : {1, 2}) {
    for (std::int64_t place = 0; place < batch.rows * batch.length; ++place) {
      batch.positions.push_back(((stream * batch.inputs[place]) + (place % batch.length)) % 23);
    }
  }
}

std::shared_ptr<const Dataset> with_what_it_needs(std::shared_ptr<const Dataset> data,
                                                  const RunSpec& spec) {
  if (spec.position_id_limits) {
    data = std::make_shared<ChangedBatches>(data, "numbered", add_position_ids);
  }
  if (spec.model.document_mask) {
    data = std::make_shared<ChangedBatches>(
        data, "ended", [](Batch& batch, bool /*training*/) { batch.end_of_text = kEndOfText; });
  }
  return data;
}

WorkPlan plan_for(const RunSpec& spec, const RigOptions& options, const Communicator& group,
                  const Device& device) {
  const MemoryModel memory(spec, 1, options.dataset->vocabulary_size(), group.size());
  const Capacity capacity{.ranks = group.size(),
                          .threads = options.threads,
                          .gpu = !device.aten().is_cpu(),
                          .kernels = device.kernels()};
  WorkPlan plan = plan_work(spec, memory, capacity);
  plan.workers = options.workers > 0 ? options.workers : plan.workers;
  return plan;
}

}  // namespace

RunSpec small_spec(const std::string& settings) {
  const Config base = parse_yaml(
      "{device: cpu, seq_len: 12, encoding: t5, model: {layers: 2, width: 16, heads: 2},"
      " train: {steps: 6, batch_tokens: 60, lr: 3e-3}}",
      "the base");
  return read_run_spec(base.merged_with(parse_yaml(settings, "settings")));
}

std::shared_ptr<const Dataset> patterned_tokens(std::int64_t vocabulary_size,
                                                std::int64_t valid_tokens) {
  const auto make = [&](std::int64_t count, RandomKey key) {
    std::vector<std::uint32_t> tokens(count);
    for (std::int64_t i = 0; i < count; ++i) {
      const bool free = i < 2 || key.with(1).uniform(i) < 0.3;
      const std::int64_t next =
          free ? key.below(vocabulary_size, i) : tokens[i - 1] + 1 + (tokens[i - 2] % 3);
      tokens[i] = static_cast<std::uint32_t>(next % vocabulary_size);
    }
    return tokens;
  };
  return dataset_from_tokens(vocabulary_size, make(20'000, RandomKey(1)),
                             make(valid_tokens, RandomKey(2)));
}

std::shared_ptr<const Dataset> with_ignored_targets(std::shared_ptr<const Dataset> dataset) {
  return std::make_shared<ChangedBatches>(std::move(dataset), "ignored", ignore_some_targets);
}

std::vector<std::string> devices() {
  if (why_no_gpu().empty() || variable("POSWEEP_TEST_GPU") == "1") {
    return {"cpu", "cuda"};
  }
  return {"cpu"};
}

Rig::Rig(RunSpec given, const RigOptions& options)
    : spec(std::move(given)),
      dataset(with_what_it_needs(options.dataset, spec)),
      group(options.group == nullptr ? *alone : *options.group),
      failures(group),
      device(open_device(spec.device_request(), {options.threads, group.rank(), group.size()})),
      collectives(options.collectives ? options.collectives() : device->connect(group, 60)),
      steps(run_cost(spec, dataset->vocabulary_size()).steps),
      replicas(spec, dataset->vocabulary_size(), plan_for(spec, options, group, *device),
               device->aten()),
      train_step(replicas, *dataset, steps, process_group(), options.bucket_values) {
  train_step.start_afresh();
}

void Rig::perturb(double deviation) const {
  const c10::NoGradGuard no_graph;
  for (const auto& slot : replicas.model().parameters()) {
    std::vector<double> noise(slot->size());
    const RandomKey key = RandomKey().with(slot->name);
    for (std::int64_t i = 0; i < slot->size(); ++i) {
      noise[i] = deviation * key.normal(i);
    }
    slot->tensor.add_(at::tensor(noise, at::kDouble).view(slot->shape).to(slot->tensor.options()));
  }
  replicas.model().encoding().constrain();
}

std::vector<double> Rig::train() {
  std::vector<double> losses;
  for (std::int64_t step = 1; step <= steps; ++step) {
    losses.push_back(train_step.run(step).loss);
  }
  return losses;
}

Batch Rig::batch(std::int64_t step) const {
  const std::int64_t rows = spec.train.batch_tokens / spec.seq_len;
  return objective_batch(spec, *dataset, (step - 1) * rows, rows);
}

at::Tensor Rig::logits(const Batch& batch) const {
  const c10::NoGradGuard no_graph;
  const Transformer& model = replicas.model();
  return model.logits(model.hidden(DeviceBatch(batch, replicas.device(), RandomKey(), false)))
      .cpu();
}

double relative_error(const at::Tensor& actual, const at::Tensor& expected, double floor) {
  if (!actual.defined() || actual.sizes() != expected.sizes()) {
    return std::numeric_limits<double>::infinity();
  }
  const at::Tensor exact = expected.detach().to(at::kCPU, at::kDouble);
  return actual.detach().to(at::kCPU, at::kDouble).sub(exact).abs().max().item<double>() /
         std::max(floor, exact.abs().max().item<double>());
}

}  // namespace posweep::testing
