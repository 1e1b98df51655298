#include "encodings/rope_scaling.h"

#include <ATen/ops/arange.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "encodings/frequencies.h"

namespace posweep {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

std::ptrdiff_t read_kind(Options& options) {
  const std::vector<std::string> names = {"none", "linear", "ntk", "dynamic", "yarn", "llama3"};
  return std::ranges::find(names, options.choice("scaling", names, "for longer windows")) -
         names.begin();
}

/// YaRN's interpolation weight for each pair: 0 (frequency unchanged) from 32 full rotations per
/// training window up, 1 (divided by the factor) from one rotation down, and linear in the pair's
/// index in between.
at::Tensor yarn_shares(const at::Tensor& frequencies, double base, double train_length) {
  const auto pairs = static_cast<double>(frequencies.size(0));
  const auto pair_with_rotations = [&](double times) {
    return pairs * std::log(train_length / (kTurn * times)) / std::log(base);
  };
  const double low = std::max(std::floor(pair_with_rotations(32)), 0.0);
  const double high = std::min(std::ceil(pair_with_rotations(1)), (2 * pairs) - 1);
  return at::arange(pairs, frequencies.options())
      .sub(low)
      .div(high == low ? 0.001 : high - low)
      .clamp(0, 1);
}

/// Llama 3's weights: 0 at 4 rotations per window, 1 at one, and linear in the rotations between.
at::Tensor llama3_shares(const at::Tensor& frequencies, double train_length) {
  return ((4 - frequencies * (train_length / kTurn)) / 3).clamp(0, 1);
}

}  // namespace

RopeScaling::RopeScaling(Options& options, std::int64_t rotated)
    : rotated_(rotated),
      kind_(static_cast<Kind>(read_kind(options))),
      factor_(options.optional_number(
          "factor", Range::between(1, 1e6),
          "of the scaling; by default the window over seq_len, and 1 for dynamic")),
      original_length_(options.optional_integer("original_length", Range::at_least(1),
                                                "that the scaling starts from; by default seq_len, "
                                                "or in a second stage the first one's")),
      eval_only_(options.flag("eval_only", false, "scale only windows longer than seq_len")) {
  for (const auto& [key, given] : {std::pair("factor", factor_.has_value()),
                                   {"original_length", original_length_.has_value()},
                                   {"eval_only", eval_only_}}) {
    if (kind_ == Kind::none && given) {
      options.reject(key, "has no effect without a scaling; set scaling, or remove it");
    }
  }
  if (eval_only_ && original_length_) {
    options.reject("original_length", "is seq_len under eval_only; remove one of them");
  }
  if ((kind_ == Kind::ntk || kind_ == Kind::dynamic) && rotated <= 2) {
    options.reject("scaling",
                   "changes the base, which takes at least 4 rotated features a head; use wider "
                   "heads, or linear");
  }
  if (eval_only_) {
    evaluation_identity_ = move_out_of_identity(options, {"scaling", "factor", "eval_only"});
  }
}

ScaledFrequencies RopeScaling::at_length(double base, const EncodingContext& context) const {
  const auto train_length = static_cast<double>(original_length_.value_or(context.train_length));
  // A window shorter than those of training, such as a prompt, gets their frequencies.
  const auto window = static_cast<double>(std::max(context.length, context.train_length));
  const double stretch = std::max(1.0, window / train_length);
  const double factor = factor_.value_or(stretch);
  const at::Tensor plain = geometric_frequencies(rotated_, base, context.device);
  const auto with_larger_base = [&](double by) {
    const auto rotated = static_cast<double>(rotated_);
    return geometric_frequencies(rotated_, base * std::pow(by, rotated / (rotated - 2)),
                                 context.device);
  };
  const auto slowed = [&](const at::Tensor& shares) {
    return plain * (1 + shares * ((1 / factor) - 1));
  };
  switch (eval_only_ && context.length <= context.train_length ? Kind::none : kind_) {
    case Kind::linear:
      return {plain / factor};
    case Kind::ntk:
      return {with_larger_base(factor)};
    case Kind::dynamic:
      return {with_larger_base(1 + (factor_.value_or(1) * (stretch - 1)))};
    case Kind::yarn:
      return {slowed(yarn_shares(plain, base, train_length)), 1 + (0.1 * std::log(factor))};
    case Kind::llama3:
      return {slowed(llama3_shares(plain, train_length))};
    case Kind::none:
      break;
  }
  return {plain};
}

}  // namespace posweep
