#pragma once

#include <cstdint>
#include <optional>

#include "encodings/encoding.h"

namespace posweep {

struct ScaledFrequencies {
  at::Tensor frequencies;  // float64 [rotated / 2]
  double magnitude = 1;    // multiplies the sines and cosines
};

/// The options `scaling`, `factor`, `original_length` and `eval_only`: ways to fit RoPE to longer
/// windows.
class RopeScaling {
 public:
  RopeScaling(Options& options, std::int64_t rotated);

  ScaledFrequencies at_length(double base, const EncodingContext& context) const;
  const Config& evaluation_identity() const { return evaluation_identity_; }

 private:
  enum class Kind : std::uint8_t { none, linear, ntk, dynamic, yarn, llama3 };

  std::int64_t rotated_;
  Kind kind_;
  std::optional<double> factor_;
  std::optional<std::int64_t> original_length_;
  bool eval_only_;
  Config evaluation_identity_;
};

}  // namespace posweep
