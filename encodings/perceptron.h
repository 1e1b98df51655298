#pragma once

#include <cstdint>

#include "encodings/encoding.h"

namespace posweep {

/// The parameters of a small network in each layer, with the option `hidden`, that gives each
/// head's score a term. They start as PyTorch's linear layers do. The output has no bias, which the
/// softmax would cancel.
struct ScorePerceptron {
  ScorePerceptron(const EncodingSetup& setup, std::int64_t inputs, bool shared);

  Perceptron of(std::int64_t layer) const {
    return {*hidden_weight.at(layer), *hidden_bias.at(layer), *output_weight.at(layer)};
  }

  LayerParameter hidden_weight;
  LayerParameter hidden_bias;
  LayerParameter output_weight;
};

}  // namespace posweep
