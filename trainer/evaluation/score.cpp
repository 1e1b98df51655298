#include "trainer/evaluation/score.h"

namespace posweep {
namespace {

/// Scores as one run of numbers, which lanes and ranks can add up.
class Tally {
 public:
  explicit Tally(const Rows& rows)
      : subsets_(rows.subsets), sums_(1 + (2 * (rows.subsets + rows.length))) {}

  std::vector<double>& sums() { return sums_; }

  void add(const Batch& batch, const TokenScores& scores) {
    const at::Tensor losses = scores.losses.to(at::kCPU, at::kDouble);
    const at::Tensor best = scores.best.defined() ? scores.best.cpu() : scores.best;
    const double* loss = losses.const_data_ptr<double>();
    const std::int64_t* choice = best.defined() ? best.const_data_ptr<std::int64_t>() : nullptr;
    for (std::int64_t row = 0, place = 0; row < batch.rows; ++row) {
      bool exact = choice != nullptr;
      for (std::int64_t position = 0; position < batch.length; ++position, ++place) {
        if (batch.targets[place] == kIgnoredTarget) {
          continue;
        }
        exact = exact && choice[place] == batch.targets[place];
        count(subsets_ + position, loss[place]);
        if (subsets_ > 0 && !batch.subsets.empty()) {
          count(batch.subsets[place], loss[place]);
        }
      }
      sums_.back() += exact ? 1 : 0;
    }
  }

  Scores scores() const {
    Scores scores{.exact_rows = sums_.back()};
    for (std::int64_t slot = 0; slot < std::ssize(sums_) / 2; ++slot) {
      const LossSum sum{sums_[2 * slot], sums_[(2 * slot) + 1]};
      if (slot < subsets_) {
        scores.by_subset.push_back(sum);
      } else {
        scores.by_position.push_back(sum);
        scores.all = {scores.all.loss + sum.loss, scores.all.targets + sum.targets};
      }
    }
    return scores;
  }

 private:
  void count(std::int64_t slot, double loss) {
    sums_.at(2 * slot) += loss;
    sums_.at((2 * slot) + 1) += 1;
  }

  std::int64_t subsets_;
  std::vector<double> sums_;  // loss and targets for each subset, then each position; exact rows
};

}  // namespace

Rows windows_of(const Dataset& dataset, Split split, const WindowPlan& plan) {
  return {.count = dataset.window_count(split, plan),
          .length = plan.length,
          .make =
              [&dataset, split, plan](std::int64_t first, std::int64_t count) {
                return dataset.evaluation_batch(split, plan, first, count);
              },
          .subsets = std::ssize(dataset.subset_names())};
}

Scores score(const Replicas& replicas, const Rows& rows, Team team) {
  const RandomKey random = RandomKey(replicas.spec().seed).with("evaluation");
  const Share own = Share{0, rows.count}.part(team.group.rank(), team.group.size());
  std::vector tallies(replicas.plan().lanes, Tally(rows));
  team.agreement.attempt([&] {
    replicas.for_micro_batches(own, rows.length, [&](std::int64_t lane, Share micro) {
      const Batch batch = rows.make(micro.first, micro.count);
      const Pass pass(batch, replicas.device(), random, /*training=*/false);
      tallies[lane].add(batch, replicas.model(lane).score(
                                   pass, rows.count_exact_rows ? Wanted::best : Wanted::losses));
    });
  });
  team.agreement.settle();
  std::vector<double>& sums = tallies[0].sums();
  for (std::size_t lane = 1; lane < tallies.size(); ++lane) {
    for (std::size_t slot = 0; slot < sums.size(); ++slot) {
      sums[slot] += tallies[lane].sums()[slot];
    }
  }
  team.group.sum(sums);
  return tallies[0].scores();
}

}  // namespace posweep
