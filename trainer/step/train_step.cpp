#include "trainer/step/train_step.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/numbers.h"
#include "trainer/step/objective.h"

namespace posweep {
namespace {

/// The L2 norm, per page and then in float64: one float32 sum of millions of squares loses digits.
at::Tensor norm_of(const at::Tensor& flat) {
  const at::Tensor pages = at::linalg_vector_norm(flat.view({-1, FlatLayout::kPage}), 2, {1});
  return at::linalg_vector_norm(pages.to(at::kDouble));
}

std::int64_t count_targets(const Batch& batch) {
  return std::ssize(batch.targets) - std::ranges::count(batch.targets, kIgnoredTarget);
}

}  // namespace

TrainStep::TrainStep(Replicas& replicas, const Dataset& dataset, std::int64_t steps,
                     ProcessGroup group, std::int64_t bucket_values)
    : replicas_(replicas),
      dataset_(dataset),
      group_(group),
      shards_(replicas.spec().parallel.shard_optimizer ? group.size() : 1),
      gradients_(replicas.enable_gradients()),
      buckets_(group.collectives, gradients(), bucket_values),
      optimizer_(replicas.spec().train, steps, replicas.layout(),
                 replicas.layout().shard(group.rank() % shards_, shards_), replicas.values(),
                 gradients(),
                 replicas.spec().train.precision == Precision::bf16 && !replicas.device().is_cpu()
                     ? at::kBFloat16
                     : at::kFloat),
      may_capture_(group.size() == 1) {}

void TrainStep::start_afresh() {
  replicas_.initialise();
  for (const auto& [name, state] : optimizer_.state()) {
    state.zero_();
  }
}

IndexRange TrainStep::own_rows(std::int64_t step) const {
  const std::int64_t rows = replicas_.spec().train.batch_tokens / replicas_.spec().seq_len;
  return IndexRange{(step - 1) * rows, rows}.part(group_.rank(), group_.size());
}

void TrainStep::prefetch(std::int64_t step) {
  const StepSpec& spec = replicas_.spec();
  const std::vector<IndexRange> coming = replicas_.micro_batches(own_rows(step), spec.seq_len, 0);
  if (gradients_.size() == 1 && !coming.empty()) {
    prefetched_ = {coming[0].first,
                   objective_batch(spec, dataset_, coming[0].first, coming[0].count)};
  }
}

PassInputs TrainStep::inputs_of(std::int64_t step, IndexRange rows) {
  const StepSpec& spec = replicas_.spec();
  return {prefetched_ && prefetched_->first == rows.first
              ? std::exchange(prefetched_, {})->second
              : objective_batch(spec, dataset_, rows.first, rows.count),
          RandomKey(spec.seed).with("step").with(step)};
}

std::pair<at::Tensor, std::int64_t> TrainStep::replay_or_accumulate(std::int64_t step) {
  const IndexRange rows = own_rows(step);
  if (std::exchange(may_capture_, false) && CapturedPass::suits(replicas_)) {
    graph_ = CapturedPass::try_to_make(replicas_, gradients(), inputs_of(step, rows),
                                       inputs_of(step + 1, own_rows(step + 1)));
  }
  if (graph_) {
    const PassInputs inputs = inputs_of(step, rows);
    group_.failures.show_activity();
    return {graph_->replay(inputs), count_targets(inputs.batch)};
  }

  const bool overlap = gradients_.size() == 1 && group_.size() > 1;
  const Transformer::GradientsDone start_buckets = [&](std::size_t parameter) {
    buckets_.ready_from(replicas_.layout().range_of(parameter).first);
  };
  std::vector<std::int64_t> targets(gradients_.size());
  std::vector losses(gradients_.size(), gradients().new_zeros({}, at::kDouble));
  const auto pass = [&](std::int64_t worker, IndexRange micro) {
    const auto [batch, random] = inputs_of(step, micro);
    group_.failures.show_activity();
    const DeviceBatch on_device(batch, replicas_.device(), random, /*training=*/true);
    const bool last = overlap && micro.end() == rows.end();
    losses[worker] = losses[worker] + replicas_.model(worker).backpropagate(
                                          on_device, last ? start_buckets : nullptr);
    targets[worker] += count_targets(batch);
  };
  in_parallel(std::ssize(gradients_), [&](std::int64_t worker) { gradients_[worker].zero_(); });
  replicas_.with_fixed_weights(
      [&] { replicas_.for_micro_batches(rows, replicas_.spec().seq_len, pass); });
  for (std::size_t worker = 1; worker < gradients_.size(); ++worker) {
    gradients().add_(gradients_[worker]);
  }
  return {at::stack(losses).sum(), std::reduce(targets.begin(), targets.end())};
}

std::pair<at::Tensor, std::int64_t> TrainStep::compute_gradients(std::int64_t step) {
  std::pair<at::Tensor, std::int64_t> sums;
  group_.failures.attempt([&] {
    try {
      sums = replay_or_accumulate(step);
    } catch (const c10::OutOfMemoryError& error) {
      if (replicas_.plan().micro_batch == 1) {
        throw std::runtime_error(
            "one sequence does not fit in memory; try train.recompute, train.precision: bf16 or "
            "parallel.shard_optimizer. " +
            std::string(error.what_without_backtrace()));
      }
    }
  });
  buckets_.finish();
  return sums;
}

StepResult TrainStep::run(std::int64_t step) {
  const auto sum_or_fail = [&](std::vector<double> values) {
    values.push_back(group_.failures.failed_here() ? 1 : 0);
    group_.communicator.sum(values);
    if (values.back() > 0) {
      group_.failures.throw_if_any_failed();
    }
    return values;
  };
  const auto [own_loss, own_targets] = compute_gradients(step);
  const auto counts = sum_or_fail({static_cast<double>(own_targets), own_loss.defined() ? 0. : 1.});
  if (counts[1] > 0) {
    // A rank ran out of memory. Only the gradients have changed, so the step can be retried. All
    // ranks halve the micro-batch, so that one execution record describes them all.
    replicas_.set_micro_batch(divide_up(replicas_.plan().micro_batch, 2));
    prefetched_.reset();
    return TrainStep::run(step);
  }
  const double targets = std::max(counts[0], 1.0);

  const c10::NoGradGuard no_graph;
  at::Tensor norm;
  group_.failures.attempt([&] {
    const double clip = replicas_.spec().train.clip;
    norm = norm_of(gradients()) / targets;
    const at::Tensor excess = clip > 0 ? ((norm + 1e-6) / clip).clamp_min(1) : norm.new_ones({});
    optimizer_.update(step, (excess * targets).to(at::kFloat));
  });
  for (int shard = 0; sharded() && shard < shards_; ++shard) {
    const IndexRange range = replicas_.layout().shard(shard, shards_);
    group_.collectives.broadcast(replicas_.values().narrow(0, range.first, range.count), shard);
  }
  StepResult result;
  group_.failures.attempt([&] {
    replicas_.model().encoding().constrain();
    prefetch(step + 1);
    // The step is all queued, and only now does the host wait for a GPU.
    group_.collectives.wait();
    const at::Tensor measured = at::stack({own_loss, norm}).cpu();
    result = {measured[0].item<double>(), measured[1].item<double>()};
  });
  result.loss = sum_or_fail({result.loss})[0] / targets;
  return result;
}

}  // namespace posweep
