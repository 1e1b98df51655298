#include "datasets/bigram.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace posweep {
namespace {

constexpr std::int64_t kMaxCounted = 1 << 22;
constexpr std::int64_t kMaxScored = 1 << 18;
constexpr std::int64_t kLongestRow = 256;

template <typename Visit>
void for_each_pair(const Batch& batch, const Visit& visit) {
  for (std::size_t place = 0; place < batch.targets.size(); ++place) {
    if (batch.targets[place] != kIgnoredTarget) {
      visit(batch.inputs[place], batch.targets[place]);
    }
  }
}

}  // namespace

double bigram_loss(const Dataset& dataset, std::int64_t max_tokens) {
  const std::int64_t words = dataset.vocabulary_size();
  const WindowPlan plan{kLongestRow, kLongestRow,
                        max_tokens > 0 ? std::min(max_tokens, kMaxScored) : kMaxScored};
  struct Counts {
    double scored = 0;
    double trained = 0;
  };
  std::unordered_map<std::int64_t, Counts> pairs;  // only those that are scored
  double scored = 0;
  for_each_pair(
      dataset.evaluation_batch(Split::valid, plan, 0, dataset.window_count(Split::valid, plan)),
      [&](std::int64_t last, std::int64_t next) {
        ++pairs[(last * words) + next].scored;
        ++scored;
      });

  const std::int64_t counted = std::min(dataset.token_count(Split::train) - 1, kMaxCounted);
  const std::int64_t length = std::clamp<std::int64_t>(counted / 4, 1, kLongestRow);
  std::vector<double> singles(words);
  for (std::int64_t row = 0, rows = counted / length; row < rows; row += kLongestRow) {
    for_each_pair(dataset.training_batch(0, length, row, std::min(kLongestRow, rows - row)),
                  [&](std::int64_t last, std::int64_t next) {
                    ++singles[last];
                    if (const auto pair = pairs.find((last * words) + next); pair != pairs.end()) {
                      ++pair->second.trained;
                    }
                  });
  }

  // P(b | a) = (count(a, b) + k P(b)) / (count(a) + k), with the best of a few k.
  double best = HUGE_VAL;
  for (const double prior : {1, 4, 16, 64, 256, 1024}) {
    double loss = 0;
    for (const auto& [pair, counts] : pairs) {
      const double alone = (singles[pair % words] + 1) / static_cast<double>(counted + words);
      loss -= counts.scored *
              std::log((counts.trained + (prior * alone)) / (singles[pair / words] + prior));
    }
    best = std::min(best, loss / scored);
  }
  return best;
}

}  // namespace posweep
