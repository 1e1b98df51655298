#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "datasets/corpus.h"
#include "datasets/tokenizers/simple.h"
#include "tests/evaluation/measuring.h"
#include "tests/testing.h"
#include "trainer/optim/schedule.h"
#include "trainer/run/run_cost.h"
#include "trainer/step/objective.h"

namespace posweep::testing {
namespace {

/// After its first character, "né 日本\n" has 6 characters, 11 bytes and, with the line end, 3
/// words; "a 🙂\n" has 4, 7 and 3. They are the subsets "first" and "second".
std::shared_ptr<const Dataset> counted_text(const std::shared_ptr<const Tokenizer>& tokenizer) {
  const std::vector<std::uint32_t> ids = tokenizer->encode(" né 日本\na 🙂\n");
  const std::array<std::uint64_t, 2> marks = {
      0, (tokenizer->encode(" né 日本\n").size() << kSubsetBits) + 1};
  Corpus corpus{tokenizer->vocabulary_size(), tokenizer, {"first", "second"}};
  corpus.splits[Split::valid] = {
      .tokens = SharedBytes::own(pack_tokens(ids, 1)),
      .subset_marks = SharedBytes::own({reinterpret_cast<const char*>(marks.data()), sizeof marks}),
      .count = std::ssize(ids)};
  return dataset_from_corpus(std::move(corpus));
}

std::vector<Metric> of_uniform_model(const std::shared_ptr<const Tokenizer>& tokenizer) {
  Rig rig(small_spec("{seq_len: 4}"), {.dataset = counted_text(tokenizer)});
  rig.replicas.values().zero_();
  return measure(rig);
}

TEST(Perplexity, OfAUniformModelHasClosedForms) {
  const std::vector<Metric> chars = of_uniform_model(char_tokenizer(" \nané日本🙂"));
  EXPECT_EQ(row_of(chars, "scored_tokens").value, 10);
  EXPECT_NEAR(row_of(chars, "perplexity").value, 8, 1e-5);
  EXPECT_NEAR(row_of(chars, "word_perplexity").value, std::pow(8, 10.0 / 6), 1e-4);
  EXPECT_NEAR(row_of(chars, "bits_per_byte").value, 3 * 10.0 / 18, 1e-6);
  EXPECT_NEAR(row_of(chars, "word_perplexity", "first").value, std::pow(8, 6.0 / 3), 1e-4);
  EXPECT_NEAR(row_of(chars, "bits_per_byte", "first").value, 3 * 6.0 / 11, 1e-6);
  EXPECT_NEAR(row_of(chars, "bits_per_byte", "second").value, 3 * 4.0 / 7, 1e-6);

  const std::vector<Metric> bytes = of_uniform_model(byte_tokenizer());
  EXPECT_EQ(row_of(bytes, "scored_tokens").value, 18);
  EXPECT_NEAR(row_of(bytes, "loss").value, std::log(256), 1e-6);
  EXPECT_NEAR(row_of(bytes, "bits_per_byte").value, 8, 1e-6);
  EXPECT_NEAR(std::log2(row_of(bytes, "word_perplexity").value), 8 * 18.0 / 6, 1e-5);
}

/// Each target's loss from a pass of its own, over the context that its window gives it.
std::vector<double> plain_losses(const Rig& rig, std::int64_t length, std::int64_t stride) {
  const std::vector<std::int64_t> tokens = validation_tokens(*rig.dataset);
  std::vector<double> losses;
  for (std::int64_t target = 1, start = 0; target < std::ssize(tokens); ++target) {
    start += target - start > length ? stride : 0;
    const at::Tensor logs = predictions(rig, {tokens.begin() + start, tokens.begin() + target});
    losses.push_back(-logs[-1][tokens[target]].item<double>());
  }
  return losses;
}

double mean_of(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

TEST(Perplexity, AtAnyStrideEqualsAPlainLoop) {
  for (const int stride : {1, 5, 6, 12}) {
    Rig rig(small_spec("{eval: {stride: " + std::to_string(stride) + "}}"),
            {.dataset = patterned_tokens(37, 45)});
    rig.perturb(0.3);
    const std::vector<Metric> rows = measure(rig);
    EXPECT_EQ(row_of(rows, "scored_tokens").value, 44);
    EXPECT_NEAR(rows[0].value, mean_of(plain_losses(rig, 12, stride)), 1e-6) << stride;
    EXPECT_EQ(rows[0].protocol,
              stride == 12 ? "windows=disjoint tokens=all"
                           : "windows=sliding stride=" + std::to_string(stride) + " tokens=all");
  }
}

TEST(Perplexity, AtEveryLengthScoresTheSameTargets) {
  Rig rig(small_spec("{eval: {length_multiples: [1, 2, 5], lengths: [5], max_tokens: 40}}"),
          {.dataset = patterned_tokens(37, 45)});
  rig.perturb(0.3);
  const std::vector<Metric> rows = measure(rig);
  EXPECT_EQ(std::ranges::count(rows, "loss", &Metric::metric), 4);
  for (const int length : {5, 12, 24, 60}) {
    std::vector<double> losses = plain_losses(rig, length, length);
    losses.resize(40);
    EXPECT_NEAR(row_of(rows, "loss", "", length).value, mean_of(losses), 1e-6) << length;
  }
}

/// Validation documents of these lengths, each with its end-of-text token, in random letters.
std::shared_ptr<const Dataset> documents_of(const std::vector<int>& lengths) {
  std::vector<std::uint32_t> ids;
  for (const int length : lengths) {
    for (int i = 1; i < length; ++i) {
      ids.push_back('a' + RandomKey(1).with(std::ssize(ids)).below(26));
    }
    ids.push_back(5);  // where a Rig ends documents
  }
  Corpus corpus{256, byte_tokenizer()};
  corpus.splits[Split::valid] = {.tokens = SharedBytes::own(pack_tokens(ids, 1)),
                                 .count = std::ssize(ids)};
  return dataset_from_corpus(std::move(corpus));
}

/// The rows of `metric` that count only targets beyond the training length, by length.
std::map<std::int64_t, double> beyond_training(const std::vector<Metric>& rows,
                                               const std::string& metric) {
  std::map<std::int64_t, double> values;
  for (const Metric& row : rows) {
    if (row.metric == metric && row.protocol.find(kLongContext) != std::string::npos) {
      values[row.eval_len] = row.value;
    }
  }
  return values;
}

TEST(Extrapolation, SlidesAndEqualsAPlainLoop) {
  Rig rig(small_spec("{eval: {stride: auto, lengths: [16, 24, 36]}}"),
          {.dataset = patterned_tokens(37, 70)});
  rig.perturb(0.3);
  const std::vector<Metric> rows = measure(rig);
  EXPECT_NEAR(rows[0].value, mean_of(plain_losses(rig, 12, 12)), 1e-6);
  for (const auto& [length, stride] : {std::pair{12, 6}, {16, 4}, {24, 12}, {36, 18}}) {
    const std::vector<double> losses = plain_losses(rig, length, stride);
    EXPECT_NEAR(beyond_training(rows, "loss").at(length),
                mean_of({losses.begin() + 12, losses.end()}), 1e-6)
        << length;
  }
}

TEST(Extrapolation, GainsNothingForAModelThatCannotLookBack) {
  Rig rig(small_spec("{model: {layers: 1, window: 6}, eval: {stride: auto, lengths: [24, 96]}}"));
  rig.perturb(0.3);
  const auto losses = beyond_training(measure(rig), "loss");
  EXPECT_NEAR(losses.at(24), losses.at(12), 1e-6);
  EXPECT_NEAR(losses.at(96), losses.at(12), 1e-6);
}

TEST(Extrapolation, CountsOnlyTargetsFarIntoTheirDocuments) {
  Rig rig(small_spec("{model: {document_mask: true}, eval: {stride: auto, lengths: [24, 64]}}"),
          {.dataset = documents_of({5, 30, 12, 13, 7, 20, 3})});
  const std::vector<Metric> rows = measure(rig);
  const double beyond = (30 - 12) + (13 - 12) + (20 - 12);
  EXPECT_EQ(beyond_training(rows, "scored_tokens"),
            (std::map<std::int64_t, double>{{12, beyond}, {24, beyond}, {64, beyond}}));
  EXPECT_EQ(row_of(rows, "loss", "", 64).protocol,
            "windows=sliding stride=32 tokens=all long_context=30");
}

TEST(Extrapolation, IsNotApplicableWhereNoTargetUsesTheWindow) {
  for (const std::string stride : {"auto", "0", "4"}) {
    Rig masked(
        small_spec("{model: {document_mask: true}, eval: {lengths: [24], stride: " + stride + "}}"),
        {.dataset = documents_of({12, 5, 12, 11, 12, 9})});
    EXPECT_TRUE(std::isnan(row_of(measure(masked), "loss", "", 24).value)) << stride;
    Rig brief(small_spec("{eval: {max_tokens: 40, lengths: [96], stride: " + stride + "}}"));
    EXPECT_TRUE(std::isnan(row_of(measure(brief), "loss", "", 96).value)) << stride;
  }
}

TEST(Extrapolation, GivesBitsPerByteOfItsOwnTargets) {
  Rig rig(small_spec("{seq_len: 4, eval: {stride: auto, lengths: [8]}}"),
          {.dataset = counted_text(byte_tokenizer())});
  rig.replicas.values().zero_();
  EXPECT_NEAR(row_of(measure(rig), "bits_per_byte", "", 8).value, 8, 1e-6);
}

TEST(Perplexity, PastALearnedTableIsNotApplicable) {
  Rig rig(small_spec("{encoding: learned, eval: {lengths: [11, 13]}}"));
  const std::vector<Metric> rows = measure(rig);
  EXPECT_TRUE(std::isfinite(row_of(rows, "loss", "", 11).value));
  EXPECT_TRUE(std::isnan(row_of(rows, "loss", "", 13).value));
}

TEST(Perplexity, OfABrokenModelIsInfinite) {
  Rig rig(small_spec("{eval: {sample_tokens: 3}}"));
  rig.replicas.values().fill_(std::nan(""));
  EXPECT_TRUE(std::isinf(measure(rig)[0].value));
}

TEST(PositionLoss, EqualsAPlainLoopWhateverTheStride) {
  Rig rig(small_spec("{eval: {position_segments: 5, stride: 2}}"),
          {.dataset = patterned_tokens(37, 45)});
  rig.perturb(0.3);
  const std::vector<Metric> rows = measure(rig);
  const std::vector<double> losses = plain_losses(rig, 12, 12);
  for (const auto& [first, end] : {std::pair{0, 2}, {2, 4}, {4, 7}, {7, 9}, {9, 12}}) {
    std::vector<double> inside;
    for (int target = 0; target < std::ssize(losses); ++target) {
      if (target % 12 >= first && target % 12 < end) {
        inside.push_back(losses[target]);
      }
    }
    EXPECT_NEAR(row_of(rows, "position_loss", std::to_string(first)).value, mean_of(inside), 2e-6);
  }
}

RunSpec masked_spec(const std::string& more = "") {
  return small_spec("{train: {objective: masked}, " + more + "}");
}

TEST(MaskedObjective, FollowsBertsShares) {
  const auto dataset = patterned_tokens(1000);
  const Batch text = dataset->training_batch(1, 12, 0, 5000);
  const Batch batch = objective_batch(masked_spec(), *dataset, 0, 5000);
  double chosen = 0;
  double hidden = 0;
  double kept = 0;
  for (std::size_t place = 0; place < batch.inputs.size(); ++place) {
    const bool target = batch.targets[place] != kIgnoredTarget;
    ASSERT_EQ((target ? batch.targets : batch.inputs)[place], text.targets[place]);
    chosen += target ? 1 : 0;
    hidden += batch.inputs[place] == kMaskedInput ? 1 : 0;
    kept += batch.inputs[place] == batch.targets[place] ? 1 : 0;
  }
  // Four standard errors.
  EXPECT_NEAR(chosen / 60'000, 0.15, 0.006);
  EXPECT_NEAR(hidden / chosen, 0.8, 0.017);
  EXPECT_NEAR(kept / chosen, 0.1, 0.013);
}

TEST(MaskedObjective, PosesASampleAlikeInAnyBatch) {
  const auto dataset = patterned_tokens();
  const Batch all = objective_batch(masked_spec(), *dataset, 0, 9);
  const Batch last = objective_batch(masked_spec("encoding: rope"), *dataset, 4, 5);
  EXPECT_TRUE(std::equal(last.inputs.begin(), last.inputs.end(), all.inputs.begin() + 48));
  EXPECT_TRUE(std::equal(last.targets.begin(), last.targets.end(), all.targets.begin() + 48));
}

TEST(MaskedObjective, ScoresTheSameTokensAtEveryLengthAndNeverSeesFilling) {
  Rig rig(masked_spec("seed: 5, eval: {lengths: [100]}"), {.dataset = patterned_tokens(37, 72)});
  rig.perturb(0.3);
  Batch text = rig.dataset->evaluation_batch(Split::valid, {71, 71}, 0, 1);
  mask_windows(text, 71, 0.15, 37);
  const std::vector<Metric> rows = measure(rig);
  for (const int length : {12, 100}) {
    std::vector<double> losses;
    for (int start = 0; start < 71; start += length) {
      const int end = std::min(71, start + length);
      const at::Tensor logs =
          predictions(rig, {text.inputs.begin() + start, text.inputs.begin() + end});
      for (int place = start; place < end; ++place) {
        if (text.targets[place] != kIgnoredTarget) {
          losses.push_back(-logs[place - start][text.targets[place]].item<double>());
        }
      }
    }
    EXPECT_NEAR(row_of(rows, "loss", "", length).value, mean_of(losses), 2e-6) << length;
  }
  EXPECT_EQ(rows[0].protocol, "masked=0.15 windows=disjoint tokens=all");
}

TEST(MaskedObjective, DefeatsNoEncodingButNotALearnedOne) {
  const auto loss_of = [](const std::string& encoding) {
    Rig rig(small_spec("{seq_len: 16, encoding: " + encoding +
                       ", model: {layers: 1, width: 32, heads: 2, init: pytorch},"
                       " train: {objective: masked, steps: 600, batch_tokens: 512, lr: 1e-2}}"),
            {.dataset = patterned_tokens(16, 8000)});
    rig.train();
    return measure(rig)[0].value;
  };
  const double blind = loss_of("none");
  EXPECT_GT(blind, 0.85 * std::log(16));
  EXPECT_LT(loss_of("{type: learned, init_std: 1}"), blind - 0.4);
}

TEST(MaskedObjective, RefusesWhatItCannotServe) {
  for (const std::string key : {"stride", "shuffle_draws", "sample_tokens"}) {
    EXPECT_TRUE(refuses([&] { masked_spec("eval: {" + key + ": 2}"); }, {"eval." + key, "masked"}));
  }
  const RunSpec rare = small_spec("{train: {objective: masked, mask_rate: 1e-6}}");
  EXPECT_TRUE(
      refuses([&] { check_analyses(rare, rare.eval, *patterned_tokens()); }, {"hides none"}));
}

TEST(MaskedObjective, AloneGivesTheMaskRateAPlaceInTheId) {
  const auto id = [](const std::string& train) {
    return run_id(small_spec("{train: {" + train + "}}"), "data");
  };
  EXPECT_EQ(id(""), id("mask_rate: 0.3"));
  EXPECT_NE(id(""), id("objective: masked"));
  EXPECT_NE(id("objective: masked"), id("objective: masked, mask_rate: 0.3"));
}

TEST(BaevskiPreset, HasThePublishedSizeAndSchedule) {
  Config settings = *find_preset("baevski-247m");
  settings.set("encoding", Config::text("sinusoidal"));
  settings.set("seq_len", Config::integer(3072));
  const RunSpec spec = read_run_spec(settings);
  const RunCost cost = run_cost(spec, 267'744);
  EXPECT_EQ(cost.params, 246'933'504);
  EXPECT_EQ(cost.tokens, std::int64_t{286'000} * 8 * 9216);
  EXPECT_DOUBLE_EQ(learning_rate(spec.train, 16'000, cost.steps), 1);
  EXPECT_NEAR(learning_rate(spec.train, 151'000, cost.steps), (1 + 1e-4) / 2, 1e-12);
  EXPECT_NEAR(learning_rate(spec.train, 286'000, cost.steps), 1e-4, 1e-12);
}

}  // namespace
}  // namespace posweep::testing
