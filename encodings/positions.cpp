#include "encodings/positions.h"

#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <algorithm>

namespace posweep {
namespace {

/// `wanted` distinct numbers below `count`, sorted, each set equally likely (selection sampling).
std::vector<std::int64_t> sorted_sample(std::int64_t wanted, std::int64_t count, RandomKey key) {
  std::vector<std::int64_t> sample;
  for (std::int64_t number = 0; std::ssize(sample) < wanted; ++number) {
    if (key.below(count - number, number) < wanted - std::ssize(sample)) {
      sample.push_back(number);
    }
  }
  return sample;
}

}  // namespace

Positions::Positions(const EncodingSetup& setup, bool absolute) : count_(setup.shape.train_length) {
  Options& options = setup.options;
  std::vector<std::string> kinds = {"consecutive", "randomized"};
  if (absolute) {
    kinds.emplace_back("random_start");
  }
  const std::string kind = options.choice("positions", kinds, "how a window is numbered");
  const auto largest =
      options.optional_integer("max_position", Range::between(0, 1 << 24),
                               "the largest random position; by default 4 x seq_len - 1");
  if (kind == "consecutive") {
    if (largest) {
      options.reject("max_position",
                     "has no effect on consecutive positions; set positions, or remove it");
    }
    return;
  }
  kind_ = kind == "randomized" ? Kind::randomized : Kind::random_start;
  count_ = largest ? *largest + 1 : 4 * setup.shape.train_length;
  if (count_ < setup.shape.train_length) {
    options.reject("max_position",
                   fmt::format("is {}, too few for a sequence length of {}; raise it to {} or more",
                               *largest, setup.shape.train_length, setup.shape.train_length - 1));
  }
}

at::Tensor Positions::of(const EncodingContext& context) const {
  const RandomKey key = context.random.with("positions");
  const auto on_device = [&](const std::vector<std::int64_t>& numbers) {
    return at::tensor(numbers, at::kLong).to(context.device, /*non_blocking=*/true);
  };
  if (randomized()) {
    TORCH_CHECK(context.length <= count_, "a window of ", context.length,
                " tokens needs more positions than max_position allows");
    // A short input uses a prefix of a training-length draw, so that its spacing matches training.
    const std::int64_t drawn = std::max(context.length, context.train_length);
    const at::Tensor token_positions = context.document_positions();
    return on_device(sorted_sample(drawn, count_, key))
        .index_select(0, token_positions.flatten())
        .view_as(token_positions);
  }
  at::Tensor token_positions = context.document_positions();
  if (kind_ == Kind::consecutive || !context.training) {
    return token_positions;
  }
  std::vector<std::int64_t> starts;
  for (const std::int64_t sample : context.sample_ids) {
    starts.push_back(key.below(count_ - context.length + 1, sample));
  }
  return on_device(starts).unsqueeze(1) + token_positions;
}

std::optional<std::int64_t> Positions::longest_input() const {
  return randomized() ? std::optional(count_) : std::nullopt;
}

}  // namespace posweep
