#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <fstream>
#include <numeric>
#include <set>

#include "datasets/corpus.h"
#include "datasets/memory.h"
#include "datasets/shuffle.h"
#include "tests/testing.h"

namespace posweep::testing {
namespace {

/// Each token is its own place.
std::shared_ptr<const Dataset> counting(std::int64_t tokens) {
  std::vector<std::uint32_t> ids(tokens);
  std::iota(ids.begin(), ids.end(), 0);
  return dataset_from_tokens(tokens, ids, ids);
}

RC_GTEST_PROP(Shuffle, IsAPermutation, (std::int64_t seed)) {
  const auto size = *rc::gen::inRange<std::int64_t>(1, 300);
  std::set<std::int64_t> seen;
  for (std::int64_t index = 0; index < size; ++index) {
    seen.insert(shuffled(index, size, RandomKey(seed)));
  }
  RC_ASSERT(std::ssize(seen) == size && *seen.begin() == 0 && *seen.rbegin() == size - 1);
}

TEST(Shuffle, SendsAnIndexEverywhereEquallyOften) {
  constexpr int kSize = 10;
  constexpr int kKeys = 5000;
  std::array<std::array<int, kSize>, kSize> pairs{};
  for (int seed = 0; seed < kKeys; ++seed) {
    ++pairs.at(shuffled(0, kSize, RandomKey(seed))).at(shuffled(1, kSize, RandomKey(seed)));
  }
  double chi_squared = 0;
  const double expected = kKeys / 90.0;
  for (int first = 0; first < kSize; ++first) {
    for (int second = 0; second < kSize; ++second) {
      const double excess = pairs.at(first).at(second) - expected;
      chi_squared += first == second ? 0 : excess * excess / expected;
    }
  }
  EXPECT_LT(chi_squared, 136);  // the 99.9th percentile at 89 degrees of freedom
}

TEST(TrainingBatch, AnEpochHoldsEachWindowOnceAndTheNextDiffers) {
  constexpr std::int64_t kLength = 8;
  constexpr std::int64_t kWindows = 124;
  const auto data = counting(1003);
  std::set<std::int64_t> offsets;
  std::set<std::vector<std::int64_t>> orders;
  for (std::int64_t epoch = 0; epoch < 60; ++epoch) {
    const Batch batch = data->training_batch(1, kLength, epoch * kWindows, kWindows);
    const std::set<std::int64_t> targets(batch.targets.begin(), batch.targets.end());
    ASSERT_EQ(std::ssize(targets), kWindows * kLength);
    offsets.insert(*targets.begin());
    std::vector<std::int64_t> order;
    for (std::size_t place = 0; place < batch.inputs.size(); ++place) {
      ASSERT_EQ(batch.targets[place], batch.inputs[place] + 1);
      order.push_back(batch.targets[place] - *targets.begin());
    }
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 60);
  EXPECT_EQ(offsets, (std::set<std::int64_t>{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
}

RC_GTEST_PROP(TrainingBatch, DoesNotDependOnHowItIsDivided, (std::int64_t seed)) {
  const auto data = counting(50);
  const auto first = *rc::gen::inRange<std::int64_t>(0, 1LL << 40);
  const auto cut = *rc::gen::inRange<std::int64_t>(0, 30);
  Batch joined = data->training_batch(seed, 4, first, cut);
  const Batch rest = data->training_batch(seed, 4, first + cut, 30 - cut);
  joined.inputs.insert(joined.inputs.end(), rest.inputs.begin(), rest.inputs.end());
  RC_ASSERT(joined.inputs == data->training_batch(seed, 4, first, 30).inputs);
  RC_ASSERT(rest.sample_ids.front() == first + cut);
}

TEST(TrainingBatch, OneWindowIsEnough) {
  EXPECT_EQ(counting(4)->training_batch(1, 3, 0, 2).targets,
            (std::vector<std::int64_t>{1, 2, 3, 1, 2, 3}));
  EXPECT_THROW(counting(3)->training_batch(1, 3, 0, 1), std::invalid_argument);
}

RC_GTEST_PROP(EvaluationBatch, ScoresEachTargetOnceWithAllTheContextItCanHave, ()) {
  const auto tokens = *rc::gen::inRange<std::int64_t>(2, 100);
  WindowPlan plan{.length = *rc::gen::inRange<std::int64_t>(1, 20),
                  .max_tokens = *rc::gen::inRange<std::int64_t>(0, 120)};
  plan.stride = *rc::gen::inRange<std::int64_t>(1, plan.length + 1);
  const auto data = counting(tokens);
  std::int64_t last = 0;
  for (std::int64_t window = 0; window < data->window_count(Split::valid, plan); ++window) {
    const Batch batch = data->evaluation_batch(Split::valid, plan, window, 1);
    const std::int64_t before = last;
    for (std::int64_t place = 0; place < plan.length; ++place) {
      if (batch.targets[place] != kIgnoredTarget) {
        ++last;
        RC_ASSERT(batch.targets[place] == last && batch.inputs[0] == last - 1 - place);
        RC_ASSERT(window == 0 || place >= plan.length - plan.stride);
      }
    }
    RC_ASSERT(last > before);
  }
  RC_ASSERT(last == (plan.max_tokens > 0 ? std::min(plan.max_tokens, tokens - 1) : tokens - 1));
}

TEST(Corpus, KeepsIdsAtTheEdgesOfEachWidth) {
  for (const std::uint32_t id : {255U, 256U, 32'768U, 65'535U, 65'536U, 267'734U}) {
    const Batch batch = dataset_from_tokens(id + 1, {id, id}, {})->training_batch(1, 1, 0, 1);
    EXPECT_EQ(batch.targets.front(), id);
  }
  EXPECT_THROW(dataset_from_tokens(5, {1, 5}, {}), std::invalid_argument);
}

TEST(Corpus, ReadsPastTwoToThe32) {
  constexpr std::int64_t kTokens = (std::int64_t{1} << 32) + 1000;
  const std::vector<std::int64_t> places = {(1LL << 31) + 1, (1LL << 32) + 1};
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.write("sparse", "");
  std::filesystem::resize_file(path, 2 * kTokens);
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  for (const std::int64_t place : places) {
    file.seekp(2 * place).write("\x01\x02", 2).flush();
  }
  Corpus corpus{.vocabulary_size = 1000};
  corpus.splits[Split::train] = {.tokens = SharedBytes::map(path), .count = kTokens};
  const auto data = dataset_from_corpus(corpus);
  EXPECT_EQ(data->window_count(Split::train, {.length = 1}), kTokens - 1);
  for (const std::int64_t place : places) {
    EXPECT_EQ(data->evaluation_batch(Split::train, {.length = 1}, place - 2, 3).targets,
              (std::vector<std::int64_t>{0, 0x201, 0}));
  }
  EXPECT_EQ(data->training_batch(1, 1, 3 * kTokens, 1).sample_ids.front(), 3 * kTokens);
}

}  // namespace
}  // namespace posweep::testing
