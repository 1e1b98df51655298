#pragma once

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <string>
#include <vector>

#include "encodings/encoding.h"
#include "encodings/read.h"
#include "support/yaml.h"
#include "tests/testing.h"
#include "trainer/model/flat_layout.h"

namespace posweep::testing {

/// An encoding without a model around it, its parameters at their first values.
struct Alone {
  explicit Alone(const std::string& entry, const ModelShape& given = {},
                 at::ScalarType type = at::kFloat)
      : shape(given),
        encoding(read_encoding(parse_yaml(entry, "entry"), shape,
                               ParameterScope(parameters, shape.layers))) {
    const FlatLayout layout(parameters);
    const at::Tensor values = at::zeros({layout.size()}, type);
    layout.initialise(values, 1);
    layout.bind(parameters, values, {});
    encoding->constrain();
  }

  EncodingContext context(std::int64_t length) const {
    return {.length = length,
            .train_length = shape.train_length,
            .causal = shape.causal,
            .random = RandomKey()};
  }

  /// [B, T, W]: what it adds to the tokens.
  at::Tensor vectors(const EncodingContext& given, std::int64_t rows = 1,
                     at::ScalarType type = at::kFloat) const {
    return encoding->embed(at::zeros({rows, given.length, shape.width}, type), given);
  }

  Rotation rotation(std::int64_t length) const { return *encoding->rotation(context(length)); }

  /// [H, last - first + 1]
  at::Tensor bias(std::int64_t first, std::int64_t last) const {
    return encoding->distance_bias(at::arange(first, last + 1, at::kLong), context(last + 1));
  }

  ModelShape shape;
  ParameterList parameters;
  std::unique_ptr<Encoding> encoding;
};

inline ::testing::AssertionResult near(const at::Tensor& actual, const at::Tensor& expected,
                                       double tolerance) {
  if (actual.sizes() != expected.sizes()) {
    return ::testing::AssertionFailure() << actual.sizes() << " against " << expected.sizes();
  }
  const auto error = (actual.to(at::kDouble) - expected).abs().max().item<double>();
  return error <= tolerance ? ::testing::AssertionSuccess()
                            : ::testing::AssertionFailure() << "off by " << error;
}

inline at::Tensor numbers(const std::vector<double>& values) {
  return at::tensor(values, at::kDouble);
}

}  // namespace posweep::testing
