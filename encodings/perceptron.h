#pragma once

#include <cstdint>

#include "encodings/encoding.h"

namespace posweep {

/// The parameters of a small network in each layer, with the option `hidden`, that gives each
/// head's score a term. They start as PyTorch's linear layers do. The output has no bias, which the
/// softmax would cancel.
struct ScorePerceptron {
  ScorePerceptron(const EncodingSetup& setup, std::int64_t inputs, bool shared);

  LayerParameter hidden_weight;  // [hidden, inputs]
  LayerParameter hidden_bias;    // [hidden]
  LayerParameter output_weight;  // [H, hidden]
};

}  // namespace posweep
