#include "trainer/evaluation/sample.h"

#include <c10/core/GradMode.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "datasets/documents.h"
#include "support/errors.h"
#include "support/text.h"

namespace posweep {
namespace {

/// There is no KV cache, since some encodings change earlier keys as the context grows.
at::Tensor next_logits(const Replicas& replicas, const Tokenizer* tokenizer,
                       std::span<const std::uint32_t> ids) {
  const c10::NoGradGuard no_graph;
  const auto context = ids.last(std::min(std::ssize(ids), replicas.spec().seq_len));
  const Batch batch{.rows = 1,
                    .length = std::ssize(context),
                    .inputs = {context.begin(), context.end()},
                    .targets = std::vector(context.size(), kIgnoredTarget),
                    .sample_ids = {0},
                    .end_of_text = end_of_text_of(tokenizer)};
  const RandomKey random = RandomKey(replicas.spec().seed).with("evaluation");
  const Transformer& model = replicas.model();
  const at::Tensor hidden = model.hidden(DeviceBatch(batch, replicas.device(), random, false));
  return model.logits(at_least_float32(hidden.select(1, -1))).to(at::kCPU, at::kFloat).contiguous();
}

}  // namespace

std::int64_t draw_token(std::span<const float> logits, const SampleOptions& options,
                        double uniform) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw std::runtime_error("the model's predictions are not finite, so it cannot be sampled");
  }
  const auto likeliest = std::ranges::max_element(logits);
  if (options.temperature == 0) {
    return likeliest - logits.begin();
  }
  std::vector<std::int64_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  if (options.top_k > 0 && options.top_k < std::ssize(tokens)) {
    std::ranges::partial_sort(tokens, tokens.begin() + options.top_k, {},
                              [&](std::int64_t token) { return std::pair(-logits[token], token); });
    tokens.resize(options.top_k);
  }
  std::vector<double> cumulated;
  cumulated.reserve(tokens.size());
  double total = 0;
  for (const std::int64_t token : tokens) {
    total += std::exp((logits[token] - *likeliest) / options.temperature);
    cumulated.push_back(total);
  }
  return tokens[std::upper_bound(cumulated.begin(), cumulated.end() - 1, uniform * total) -
                cumulated.begin()];
}

std::vector<std::uint32_t> prompt_ids(const Tokenizer* tokenizer, const std::string& prompt) {
  if (tokenizer == nullptr) {
    if (!prompt.empty()) {
      throw InputError("a prompt needs a tokenizer, and this model's data came without one");
    }
    return {0};
  }
  try {
    if (std::vector<std::uint32_t> ids = tokenizer->encode(prompt); !ids.empty()) {
      return ids;
    }
  } catch (const InputError& error) {
    throw InputError("the prompt " + quote(prompt) + " cannot be used: " + error.what());
  }
  std::uint32_t line_end = 0;
  for (std::uint32_t id = 0; id < tokenizer->vocabulary_size(); ++id) {
    line_end = tokenizer->token_text(id) == "\n" ? id : line_end;
  }
  return {tokenizer->end_of_text().value_or(line_end)};
}

std::string sample_text(const Replicas& replicas, const Tokenizer* tokenizer,
                        const SampleOptions& options, std::int64_t seed) {
  std::vector<std::uint32_t> ids = prompt_ids(tokenizer, options.prompt);
  const std::size_t first_shown = options.prompt.empty() ? ids.size() : 0;
  // A model's table may have rows for which the tokenizer has no text.
  const std::int64_t choices = std::min(
      replicas.model().vocabulary_size(),
      tokenizer == nullptr ? replicas.model().vocabulary_size() : tokenizer->vocabulary_size());
  const RandomKey key = RandomKey(seed).with("sample");
  for (std::int64_t index = 0; index < options.tokens; ++index) {
    const at::Tensor logits = next_logits(replicas, tokenizer, ids);
    ids.push_back(static_cast<std::uint32_t>(
        draw_token(std::span(floats(logits), choices), options, key.uniform(index))));
  }
  const auto shown = std::span(ids).subspan(first_shown);
  if (tokenizer != nullptr) {
    return tokenizer->decode(shown);
  }
  std::vector<std::string> numbers;
  for (const std::uint32_t id : shown) {
    numbers.push_back(std::to_string(id));
  }
  return join(numbers, " ");
}

}  // namespace posweep
