#include "trainer/evaluation/score.h"

#include <algorithm>
#include <span>

#include "support/numbers.h"
#include "trainer/step/objective.h"

namespace posweep {
namespace {

/// Scores packed into one flat vector, so that workers and ranks can sum them elementwise.
class Tally {
 public:
  explicit Tally(const Rows& rows)
      : subsets_(rows.subsets), sums_(kCounts + (2 * (rows.subsets + rows.length))) {}

  std::vector<double>& sums() { return sums_; }

  void add(const Batch& batch, const TokenScores& scores) {
    const at::Tensor losses = scores.losses.to(at::kCPU, at::kDouble);
    const at::Tensor best = scores.best.defined() ? scores.best.cpu() : scores.best;
    const double* loss = losses.const_data_ptr<double>();
    const std::int64_t* choice = best.defined() ? best.const_data_ptr<std::int64_t>() : nullptr;
    for (std::int64_t row = 0, offset = 0; row < batch.rows; ++row) {
      double targets = 0;
      double right = 0;
      for (std::int64_t position = 0; position < batch.length; ++position, ++offset) {
        if (batch.targets[offset] == kIgnoredTarget) {
          continue;
        }
        ++targets;
        right += choice != nullptr && choice[offset] == batch.targets[offset] ? 1 : 0;
        count(subsets_ + position, loss[offset]);
        if (subsets_ > 0 && !batch.subsets.empty()) {
          count(batch.subsets[offset], loss[offset]);
        }
      }
      const auto counts = std::span(sums_).last(kCounts);
      counts[0] += targets > 0 ? 1 : 0;
      counts[1] += right;
      counts[2] += targets > 0 && right == targets ? 1 : 0;
    }
  }

  Scores scores() const {
    const auto counts = std::span(sums_).last(kCounts);
    Scores scores{.rows = counts[0], .right_targets = counts[1], .exact_rows = counts[2]};
    for (std::int64_t slot = 0; slot < (std::ssize(sums_) - kCounts) / 2; ++slot) {
      const LossSum sum{sums_[2 * slot], sums_[(2 * slot) + 1]};
      if (slot < subsets_) {
        scores.by_subset.push_back(sum);
      } else {
        scores.by_position.push_back(sum);
        scores.all += sum;
      }
    }
    return scores;
  }

 private:
  static constexpr std::int64_t kCounts = 3;

  void count(std::int64_t slot, double loss) {
    sums_.at(2 * slot) += loss;
    sums_.at((2 * slot) + 1) += 1;
  }

  std::int64_t subsets_;
  std::vector<double> sums_;  // loss and targets for each subset, then each position; the counts
};

template <typename Sum>
void add_each(std::vector<Sum>& sums, const std::vector<Sum>& more) {
  for (std::size_t slot = 0; slot < more.size(); ++slot) {
    sums.at(slot) += more[slot];
  }
}

/// A Tally's sums for some of the rows, the same on every rank.
std::vector<double> sum_rows(const Replicas& replicas, const Rows& rows, IndexRange range,
                             ProcessGroup group) {
  const RandomKey random = RandomKey(replicas.spec().seed).with("evaluation");
  const IndexRange own = range.part(group.rank(), group.size());
  std::vector tallies(replicas.plan().workers, Tally(rows));
  const std::function<void(std::int64_t, IndexRange)> add = [&](std::int64_t worker,
                                                                IndexRange micro) {
    group.failures.check_in();
    const Batch batch = rows.make(micro.first, micro.count);
    try {
      const DeviceBatch on_device(batch, replicas.device(), random, /*training=*/false);
      tallies[worker].add(
          batch, replicas.model(worker).score(
                     on_device, rows.count_right_answers ? HeadOutput::best : HeadOutput::losses));
    } catch (const c10::OutOfMemoryError&) {
      if (micro.count == 1) {
        throw;
      }
      add(worker, micro.part(0, 2));
      add(worker, micro.part(1, 2));
    }
  };
  group.failures.attempt([&] { replicas.for_micro_batches(own, rows.length, add); });
  group.failures.throw_if_any_failed();
  std::vector<double>& sums = tallies[0].sums();
  for (std::size_t worker = 1; worker < tallies.size(); ++worker) {
    add_each(sums, tallies[worker].sums());
  }
  group.communicator.sum(sums);
  return sums;
}

/// A short last window is scored at its own length, since bidirectional attention would see
/// padding.
Scores score_masked(const Replicas& replicas, const Dataset& dataset, Split split,
                    const WindowPlan& plan, ProcessGroup group, ScoreJournal* journal) {
  const auto score_windows = [&](IndexRange windows, std::int64_t length) {
    const auto make = [&](std::int64_t first, std::int64_t count) {
      Batch batch = dataset.evaluation_batch(split, plan, windows.first + first, count);
      batch.length = length;  // less than the plan's only for a single row
      batch.inputs.resize(count * length);
      batch.targets.resize(count * length);
      mask_windows(batch, plan.length, replicas.spec().train.mask_rate, dataset.vocabulary_size());
      return batch;
    };
    return score(replicas, {windows.count, length, make, std::ssize(dataset.subset_names())}, group,
                 journal);
  };
  const std::int64_t tokens = covered_tokens(dataset, split, plan.max_tokens);
  Scores scores = score_windows({0, tokens / plan.length}, plan.length);
  if (tokens % plan.length > 0) {
    const Scores rest = score_windows({tokens / plan.length, 1}, tokens % plan.length);
    scores.all += rest.all;
    add_each(scores.by_subset, rest.by_subset);
    add_each(scores.by_position, rest.by_position);
  }
  return scores;
}

}  // namespace

std::int64_t covered_tokens(const Dataset& dataset, Split split, std::int64_t max_tokens) {
  const std::int64_t all = std::max<std::int64_t>(0, dataset.token_count(split) - 1);
  return max_tokens > 0 ? std::min(all, max_tokens) : all;
}

Scores score_split(const Replicas& replicas, const Dataset& dataset, Split split,
                   const WindowPlan& plan, ProcessGroup group, ScoreJournal* journal) {
  return replicas.spec().train.objective == Objective::masked
             ? score_masked(replicas, dataset, split, plan, group, journal)
             : score(replicas, windows_of(dataset, split, plan), group, journal);
}

Rows windows_of(const Dataset& dataset, Split split, const WindowPlan& plan) {
  return {.count = dataset.window_count(split, plan),
          .length = plan.length,
          .make =
              [&dataset, split, plan](std::int64_t first, std::int64_t count) {
                return dataset.evaluation_batch(split, plan, first, count);
              },
          .subsets = std::ssize(dataset.subset_names())};
}

Scores score(const Replicas& replicas, const Rows& rows, ProcessGroup group,
             ScoreJournal* journal) {
  constexpr std::int64_t kTokensPerStage = 1 << 19;  // on each rank: what a stop may lose
  ScoreJournal unsaved;
  ScoreJournal& log = journal == nullptr ? unsaved : *journal;
  Tally total(rows);
  if (log.calls == log.entries.size()) {
    log.entries.push_back({0, total.sums()});
  }
  ScoreJournal::Entry& entry = log.entries[log.calls++];
  const std::int64_t stage = divide_up(kTokensPerStage, rows.length) * group.size();
  while (entry.rows < rows.count) {
    const IndexRange range{entry.rows, std::min(stage, rows.count - entry.rows)};
    add_each(entry.sums, sum_rows(replicas, rows, range, group));
    entry.rows = range.end();
    if (log.on_progress) {
      log.on_progress(log);
    }
  }
  total.sums() = entry.sums;
  return total.scores();
}

}  // namespace posweep
