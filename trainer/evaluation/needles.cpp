#include "trainer/evaluation/needles.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "datasets/blank_batch.h"
#include "datasets/tokenizer.h"
#include "support/numbers.h"

namespace posweep {
namespace {

constexpr std::array kDepths = {0.0, 0.25, 0.5, 0.75, 1.0};
constexpr std::int64_t kKeyTokens = 8;
constexpr std::int64_t kValueTokens = 4;
/// A repeated token would make the answer ambiguous, but a small alphabet leaves no choice.
constexpr std::int64_t kDrawsPerToken = 16;

using Tokens = std::vector<std::int64_t>;

struct Needle {
  Tokens key;
  Tokens value;
  Tokens end;
};

/// Characters and word lists may lack what a sentence needs.
bool takes_sentences(const Dataset& dataset) {
  return dataset.tokenizer() && dataset.tokenizer()->kind() == "bpe";
}

std::int64_t tests_per_depth(const EvalOptions& options) {
  return divide_up(options.needles, std::ssize(kDepths));
}

Batch random_window(const Evaluation& evaluation, std::int64_t length, RandomKey key) {
  const WindowPlan everywhere{.length = length, .stride = 1};
  const std::int64_t start =
      key.below(evaluation.dataset.window_count(evaluation.split, everywhere));
  return evaluation.dataset.evaluation_batch(evaluation.split, everywhere, start, 1);
}

/// A pretrained model copies a number in a sentence more reliably than it does arbitrary tokens.
Needle sentence(const Tokenizer& tokenizer, RandomKey random) {
  const auto encoded = [&](const std::string& text) {
    const std::vector<std::uint32_t> ids = tokenizer.encode(text);
    return Tokens(ids.begin(), ids.end());
  };
  return {encoded(fmt::format(" The code for {} is", 1000 + random.with("key").below(9000))),
          encoded(fmt::format(" {}", 10000 + random.with("value").below(90000))), encoded(".")};
}

/// Tokens are as frequent as in the text.
Needle drawn_tokens(const Evaluation& evaluation, RandomKey random) {
  Tokens tokens;
  for (std::int64_t draw = 0, misses = 0; std::ssize(tokens) < kKeyTokens + kValueTokens; ++draw) {
    const Batch drawn = random_window(evaluation, 1, random.with(draw));
    const std::int64_t token = drawn.inputs[0];
    if ((token != drawn.end_of_text && std::ranges::count(tokens, token) == 0) ||
        ++misses > kDrawsPerToken) {
      tokens.push_back(token == drawn.end_of_text ? drawn.targets[0] : token);
      misses = 0;
    }
  }
  return {.key = {tokens.begin(), tokens.begin() + kKeyTokens},
          .value = {tokens.begin() + kKeyTokens, tokens.end()}};
}

Needle draw_needle(const Evaluation& evaluation, RandomKey random) {
  return takes_sentences(evaluation.dataset) ? sentence(*evaluation.dataset.tokenizer(), random)
                                             : drawn_tokens(evaluation, random);
}

void fill_row(const Evaluation& evaluation, double depth, bool present, std::int64_t row,
              Batch& batch) {
  const RandomKey random =
      RandomKey().with("needles").with(fmt::format("{}", depth)).with(batch.sample_ids[row]);
  const Needle asked = draw_needle(evaluation, random.with("needle"));
  const Needle other = draw_needle(evaluation, random.with("other"));
  Batch text = random_window(evaluation, batch.length, random.with("text"));
  // The end of a document would hide the needle under a mask, or tell the model to forget it.
  batch.end_of_text = text.end_of_text;
  std::ranges::replace(text.inputs, text.end_of_text, other.value[0]);

  // The last input is the value's last token but one.
  const auto question = text.inputs.end() - std::ssize(asked.key) - std::ssize(asked.value) + 1;
  std::copy(asked.value.begin(), asked.value.end() - 1, std::ranges::copy(asked.key, question).out);
  // The window's first token stays as it is, since models use it to park their attention.
  const Needle& hidden = present ? asked : other;
  const std::int64_t room = question - text.inputs.begin() - 1 - std::ssize(hidden.key) -
                            std::ssize(hidden.value) - std::ssize(hidden.end);
  auto place = text.inputs.begin() + 1 + std::llround(depth * static_cast<double>(room));
  for (const Tokens& part : {hidden.key, hidden.value, hidden.end}) {
    place = std::ranges::copy(part, place).out;
  }
  std::ranges::copy(text.inputs, batch.inputs.begin() + (row * batch.length));
  std::ranges::copy(asked.value,
                    batch.targets.begin() + (((row + 1) * batch.length) - std::ssize(asked.value)));
}

}  // namespace

std::int64_t shortest_needle_window(const Dataset& dataset) {
  return takes_sentences(dataset) ? 64 : 32;
}

Rows needle_rows(const Evaluation& evaluation, double depth, bool present) {
  const bool possible = evaluation.model_takes_length() &&
                        evaluation.length >= shortest_needle_window(evaluation.dataset) &&
                        evaluation.length < evaluation.dataset.token_count(evaluation.split);
  return {.count = possible ? tests_per_depth(evaluation.options) : 0,
          .length = evaluation.length,
          .make =
              [evaluation, depth, present](std::int64_t first, std::int64_t count) {
                Batch batch = blank_batch(first, count, evaluation.length);
                for (std::int64_t row = 0; row < count; ++row) {
                  fill_row(evaluation, depth, present, row, batch);
                }
                return batch;
              },
          .count_right_answers = present};
}

std::vector<Metric> needle_metrics(const Evaluation& evaluation) {
  const std::string protocol =
      fmt::format("needles={}", tests_per_depth(evaluation.options) * std::ssize(kDepths));
  std::vector metrics = {evaluation.row(protocol, "needle_loss", "", 0),
                         evaluation.row(protocol, "needle_accuracy", "", 0)};
  for (const double depth : kDepths) {
    const auto scored = [&](bool present) {
      return score(evaluation.replicas, needle_rows(evaluation, depth, present), evaluation.group,
                   evaluation.journal);
    };
    const Scores with = scored(true);
    const Scores without = scored(false);
    const std::array values = {with.all.mean() - without.all.mean(), with.exact_rows / with.rows};
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double value = with.rows > 0 ? values.at(i) : kNotApplicable;
      metrics[i].value += value;
      metrics.push_back(
          evaluation.row(protocol, metrics[i].metric, fmt::format("{}", depth), value));
    }
  }
  for (Metric& mean : std::span(metrics).first(2)) {
    mean.value /= kDepths.size();
  }
  return metrics;
}

}  // namespace posweep
