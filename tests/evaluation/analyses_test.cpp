#include <algorithm>
#include <cmath>

#include "datasets/source.h"
#include "datasets/task.h"
#include "datasets/tokenizers/simple.h"
#include "support/files.h"
#include "support/text.h"
#include "support/yaml.h"
#include "tests/evaluation/measuring.h"
#include "tests/testing.h"
#include "trainer/checkpoint/stored_tokenizer.h"
#include "trainer/evaluation/prefix_shuffle.h"
#include "trainer/evaluation/sample.h"

namespace posweep::testing {
namespace {

TEST(PrefixShuffle, PermutesOnlyThePrefixOfOneTarget) {
  Rig rig(small_spec("{eval: {shuffle_draws: 200}}"), {.dataset = patterned_tokens(5000)});
  const Batch batch = shuffled_prefixes(evaluation_of(rig)).make(0, 600);
  int moved_last = 0;
  for (std::int64_t start = 0; start < batch.rows * 12; start += 36) {
    const auto targets = std::span(batch.targets).subspan(start, 12);
    const std::int64_t last = std::ranges::max_element(targets) - targets.begin();
    const auto prefix = [&](std::int64_t variant) {
      return std::span(batch.inputs).subspan(start + (12 * variant), last + 1);
    };
    ASSERT_EQ(std::ranges::count(targets, kIgnoredTarget), 11);
    ASSERT_GE(last, 4);
    for (const std::int64_t variant : {1, 2}) {
      ASSERT_TRUE(std::ranges::is_permutation(prefix(0), prefix(variant)));
      ASSERT_EQ(batch.targets[start + (12 * variant) + last], targets[last]);
    }
    ASSERT_EQ(prefix(2).back(), prefix(0).back());
    moved_last += prefix(1).back() == prefix(0).back() ? 0 : 1;
  }
  EXPECT_GT(moved_last, 150);  // 87% are expected
}

TEST(PrefixShuffle, ThatKeepsTheLastTokenIsInvisibleToOneLayerWithoutEncoding) {
  const auto rise = [](const std::string& encoding, const char* variant) {
    Rig rig(
        small_spec("{encoding: " + encoding + ", model: {layers: 1}, eval: {shuffle_draws: 50}}"));
    rig.perturb(0.5);
    const std::vector<Metric> rows = measure(rig);
    return std::abs(row_of(rows, "shuffle_loss", variant).value -
                    row_of(rows, "shuffle_loss", "intact").value);
  };
  EXPECT_LT(rise("none", "prefix_keep_last"), 1e-6);
  EXPECT_GT(rise("none", "prefix"), 1e-3);
  EXPECT_GT(rise("rope", "prefix_keep_last"), 1e-3);
}

std::vector<Metric> probed(const std::string& encoding, double table_diagonal = 0) {
  Rig rig(small_spec("{encoding: " + encoding +
                     ", model: {layers: 1},"
                     " eval: {probe_steps: 150, probe_batch_tokens: 240, probe_lr: 2e-2}}"),
          {.dataset = patterned_tokens(37, 3100)});
  for (const auto& slot : rig.replicas.model().parameters()) {
    if (slot->name == "encoding.table") {
      const at::Tensor table = slot->tensor.detach();
      table.fill_diagonal_(table_diagonal);
    }
  }
  const at::Tensor before = rig.replicas.values().clone();
  std::vector<Metric> rows = measure(rig);
  EXPECT_TRUE(rig.replicas.values().equal(before));
  return rows;
}

TEST(PositionProbe, FindsNothingInBareEmbeddings) {
  const std::vector<Metric> rows = probed("none");
  const double chance = row_of(rows, "probe_error_chance").value;
  EXPECT_DOUBLE_EQ(chance, 572.0 / 144);  // the sum of |i - j| over all 12 x 12 pairs
  EXPECT_GE(row_of(rows, "probe_error", "0").value, 2.9);  // always naming the middle gives 3
  EXPECT_NEAR(row_of(rows, "probe_error", "0").value, chance, 1);
  // This model never trained, so it is its own control.
  EXPECT_EQ(row_of(rows, "probe_error", "1").value,
            row_of(rows, "probe_error_untrained", "1").value);
}

TEST(PositionProbe, FindsPositionsThatOnlyTheTrainedWeightsHold) {
  const std::vector<Metric> rows = probed("{type: learned, init_std: 0}", 1);
  EXPECT_EQ(row_of(rows, "probe_error", "0").value, 0);
  EXPECT_EQ(row_of(rows, "probe_error", "1").value, 0);
  EXPECT_GE(row_of(rows, "probe_error_untrained", "0").value, 2.9);
}

TEST(Analyses, OnLessThanOneWindowAreNotApplicable) {
  Rig rig(small_spec("{eval: {probe_steps: 1, shuffle_draws: 1, position_segments: 2}}"),
          {.dataset = patterned_tokens(37, 6)});
  const std::vector<Metric> rows = measure(rig);
  EXPECT_TRUE(std::isnan(row_of(rows, "probe_error", "0").value));
  EXPECT_TRUE(std::isnan(row_of(rows, "shuffle_loss", "intact").value));
  EXPECT_TRUE(std::isfinite(row_of(rows, "position_loss", "0").value));
  EXPECT_TRUE(std::isnan(row_of(rows, "position_loss", "6").value));
}

/// Whether the model writes the whole answer when it is given only the question.
bool solves_greedily(const Rig& rig, const Batch& problem) {
  const auto ignored = std::ranges::count(problem.targets, kIgnoredTarget);
  std::vector ids(problem.inputs.begin(), problem.inputs.begin() + ignored + 1);
  while (std::ssize(ids) <= problem.length) {
    ids.push_back(predictions(rig, ids)[-1].argmax().item<std::int64_t>());
  }
  return std::equal(ids.begin() + ignored + 1, ids.end(), problem.targets.begin() + ignored);
}

std::shared_ptr<const Dataset> small_sums() {
  const Config entry = parse_yaml("{name: sums, type: addition, max_size: 1, max_position: 5}", "");
  return read_dataset_source(entry, {})->prepare(12, 1);
}

TEST(ExactMatch, EqualsGreedyDecoding) {
  Rig rig(small_spec("{encoding: learned, model: {width: 32},"
                     " train: {steps: 250, batch_tokens: 384}, eval: {problems: 60}}"),
          {.dataset = small_sums()});
  rig.train();
  const std::vector<Metric> rows = measure(rig);
  const auto& task = dynamic_cast<const TaskDataset&>(*rig.dataset);
  double solved = 0;
  for (int problem = 0; problem < 60; ++problem) {
    solved += solves_greedily(rig, task.problems_of_size(1, problem, 1)) ? 1 : 0;
  }
  EXPECT_TRUE(solved > 0 && solved < 60) << solved;  // or the comparison would show little
  EXPECT_DOUBLE_EQ(row_of(rows, "exact_match", "", 1).value, solved / 60);
  EXPECT_EQ(row_of(rows, "exact_match", "", 2).value, 0);
  EXPECT_TRUE(std::isnan(row_of(rows, "exact_match", "", 3).value));  // 13 tokens
}

TEST(ExactMatch, RefusesWhatATaskCannotServe) {
  const auto check = [](const char* settings) {
    return [settings] {
      const RunSpec spec = small_spec(settings);
      check_analyses(spec, spec.eval, *small_sums());
    };
  };
  EXPECT_TRUE(refuses(check("{eval: {problem_sizes: [3, 4]}}"), {"has 4", "up to 3"}));
  EXPECT_TRUE(refuses(check("{eval: {length_multiples: 2}}"), {"eval.problem_sizes"}));
  EXPECT_TRUE(refuses(check("{train: {objective: masked}}"), {"masked", "generated task"}));
}

/// How many of 2100 evenly spread draws each of four tokens gets.
std::vector<double> shares(const SampleOptions& options) {
  const std::vector logits = {std::log(2.F), std::log(4.F), std::log(1.F), std::log(3.F)};
  std::vector<double> counts(logits.size());
  for (int draw = 0; draw < 2100; ++draw) {
    counts.at(draw_token(logits, options, (draw + 0.5) / 2100)) += 1;
  }
  return counts;
}

TEST(Sample, DrawsByTemperatureAndTopK) {
  EXPECT_EQ(shares({}), (std::vector<double>{420, 840, 210, 630}));
  EXPECT_EQ(shares({.temperature = 0.5}), (std::vector<double>{280, 1120, 70, 630}));
  EXPECT_EQ(shares({.top_k = 2}), (std::vector<double>{0, 1200, 0, 900}));
  EXPECT_EQ(shares({.top_k = 99}), shares({}));
  EXPECT_EQ(shares({.temperature = 0}), (std::vector<double>{0, 2100, 0, 0}));
  EXPECT_EQ(shares({.temperature = 1e-300}), shares({.temperature = 0}));
}

TEST(Sample, GoesOnPastTheTrainingLengthWithTheLatestTokens) {
  Rig rig(small_spec("{encoding: learned, model: {tie_embeddings: false}}"));
  rig.perturb(0.5);
  std::vector<std::int64_t> ids = {0};
  std::vector<std::string> expected;
  while (expected.size() < 30) {
    const std::vector context(ids.end() - std::min<std::int64_t>(12, std::ssize(ids)), ids.end());
    ids.push_back(predictions(rig, context)[-1].argmax().item<std::int64_t>());
    expected.push_back(std::to_string(ids.back()));
  }
  EXPECT_EQ(sample_text(rig.replicas, nullptr, {.tokens = 30, .temperature = 0}, 1),
            join(expected, " "));
  const auto drawn = [&](int seed) { return sample_text(rig.replicas, nullptr, {30}, seed); };
  EXPECT_EQ(drawn(1), drawn(1));
  EXPECT_NE(drawn(1), drawn(2));
}

TEST(Sample, StartsFromThePromptOrALineEnd) {
  const auto tokenizer = char_tokenizer("a\nb");
  EXPECT_EQ(prompt_ids(tokenizer.get(), "ba"), (std::vector<std::uint32_t>{2, 0}));
  EXPECT_EQ(prompt_ids(tokenizer.get(), ""), (std::vector<std::uint32_t>{1}));
  EXPECT_TRUE(refuses([&] { prompt_ids(tokenizer.get(), "abé"); }, {"prompt", "'é'"}));
  EXPECT_TRUE(refuses([&] { prompt_ids(nullptr, "a"); }, {"needs a tokenizer"}));
}

TEST(StoredTokenizer, ServesOnlyItsOwnRunAndOnlyWhole) {
  const TemporaryFolder folder;
  const auto load = [&](const char* run) { return stored_tokenizer(folder.path(), run); };
  EXPECT_EQ(load("abc"), nullptr);
  store_tokenizer(folder.path(), "abc", char_tokenizer("\n é").get());
  EXPECT_EQ(load("abc")->saved(), "\n é");
  EXPECT_EQ(load("other"), nullptr);
  folder.write("tokenizer.txt", read_file(folder.path() / "tokenizer.txt") + "x");
  EXPECT_TRUE(refuses([&] { load("abc"); }, {"tokenizer.txt", "damaged"}));
  folder.write("tokenizer.txt", "posweep-tokenizer 3 abc\n");
  EXPECT_TRUE(refuses([&] { load("abc"); }, {"version '3'", "upgrade"}));
}

}  // namespace
}  // namespace posweep::testing
