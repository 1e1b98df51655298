#include "trainer/learner.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/numbers.h"
#include "trainer/objective.h"

namespace posweep {
namespace {

/// By pages first: one float32 sum over millions of squares would lose digits.
at::Tensor norm_of(const at::Tensor& flat) {
  const at::Tensor pages = at::linalg_vector_norm(flat.view({-1, FlatLayout::kPage}), 2, {1});
  return at::linalg_vector_norm(pages.to(at::kDouble));
}

}  // namespace

Learner::Learner(Replicas& replicas, const Dataset& dataset, std::int64_t steps, Team team,
                 std::int64_t bucket_values)
    : replicas_(replicas),
      dataset_(dataset),
      team_(team),
      shards_(replicas.spec().parallel.shard_optimizer ? team.group.size() : 1),
      gradients_(replicas.enable_gradients()),
      buckets_(team.collectives, gradients(), bucket_values),
      optimizer_(replicas.spec().train, steps, replicas.layout(),
                 replicas.layout().shard(team.group.rank() % shards_, shards_), replicas.values(),
                 gradients()) {}

void Learner::start_afresh() {
  replicas_.initialise();
  for (const auto& [name, state] : optimizer_.state()) {
    state.zero_();
  }
}

Share Learner::own_rows(std::int64_t step) const {
  const std::int64_t rows = replicas_.spec().train.batch_tokens / replicas_.spec().seq_len;
  return Share{(step - 1) * rows, rows}.part(team_.group.rank(), team_.group.size());
}

void Learner::prefetch(std::int64_t step) {
  const RunSpec& spec = replicas_.spec();
  const std::vector<Share> coming = replicas_.micro_batches(own_rows(step), spec.seq_len, 0);
  if (gradients_.size() == 1 && !coming.empty()) {
    prefetched_ = {coming[0].first,
                   objective_batch(spec, dataset_, coming[0].first, coming[0].count)};
  }
}

std::pair<at::Tensor, std::int64_t> Learner::compute_gradients(std::int64_t step) {
  const RunSpec& spec = replicas_.spec();
  const Share rows = own_rows(step);
  const RandomKey random = RandomKey(spec.seed).with("step").with(step);
  const bool overlap = gradients_.size() == 1 && team_.group.size() > 1;
  const Transformer::GradientsDone start_buckets = [&](std::size_t parameter) {
    buckets_.ready_from(replicas_.layout().place(parameter).first);
  };

  std::vector<std::int64_t> targets(gradients_.size());
  at::Tensor loss;
  const auto accumulate = [&] {
    std::vector losses(gradients_.size(), gradients().new_zeros({}, at::kDouble));
    in_parallel(std::ssize(gradients_), [&](std::int64_t lane) { gradients_[lane].zero_(); });
    replicas_.for_micro_batches(rows, spec.seq_len, [&](std::int64_t lane, Share micro) {
      const Batch batch = prefetched_ && prefetched_->first == micro.first
                              ? std::exchange(prefetched_, {})->second
                              : objective_batch(spec, dataset_, micro.first, micro.count);
      team_.agreement.show_activity();
      const Pass pass(batch, replicas_.device(), random, /*training=*/true);
      const bool last = overlap && micro.end() == rows.end();
      losses[lane] =
          losses[lane] + replicas_.model(lane).backpropagate(pass, last ? start_buckets : nullptr);
      targets[lane] +=
          std::ssize(batch.targets) - std::ranges::count(batch.targets, kIgnoredTarget);
    });
    for (std::size_t lane = 1; lane < gradients_.size(); ++lane) {
      gradients().add_(gradients_[lane]);
    }
    loss = at::stack(losses).sum();
  };
  team_.agreement.attempt([&] {
    try {
      accumulate();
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
  return {loss, std::reduce(targets.begin(), targets.end())};
}

StepResult Learner::step(std::int64_t step) {
  const auto sum_or_fail = [&](std::vector<double> values) {
    values.push_back(team_.agreement.failed_here() ? 1 : 0);
    team_.group.sum(values);
    if (values.back() > 0) {
      team_.agreement.settle();
    }
    return values;
  };
  const auto [own_loss, own_targets] = compute_gradients(step);
  const auto counts = sum_or_fail({static_cast<double>(own_targets), own_loss.defined() ? 0. : 1.});
  if (counts[1] > 0) {
    // Nothing but the gradients has changed yet. All ranks follow, so that one record holds.
    replicas_.set_micro_batch(divide_up(replicas_.plan().micro_batch, 2));
    prefetched_.reset();
    return Learner::step(step);
  }
  const double targets = std::max(counts[0], 1.0);

  const c10::NoGradGuard no_graph;
  at::Tensor norm;
  team_.agreement.attempt([&] {
    const double clip = replicas_.spec().train.clip;
    norm = norm_of(gradients()) / targets;
    const at::Tensor excess = clip > 0 ? ((norm + 1e-6) / clip).clamp_min(1) : norm.new_ones({});
    optimizer_.update(step, (excess * targets).to(at::kFloat));
  });
  for (int shard = 0; sharded() && shard < shards_; ++shard) {
    const Share range = replicas_.layout().shard(shard, shards_);
    team_.collectives.broadcast(replicas_.values().narrow(0, range.first, range.count), shard);
  }
  StepResult result;
  team_.agreement.attempt([&] {
    replicas_.model().encoding().constrain();
    prefetch(step + 1);
    // The step is all queued, and only now does the host wait for a GPU.
    team_.collectives.wait();
    const at::Tensor measured = at::stack({own_loss, norm}).cpu();
    result = {measured[0].item<double>(), measured[1].item<double>()};
  });
  result.loss = sum_or_fail({result.loss})[0] / targets;
  return result;
}

}  // namespace posweep
