#include "encodings/perceptron.h"

#include <cmath>

namespace posweep {

ScorePerceptron::ScorePerceptron(const EncodingSetup& setup, std::int64_t inputs, bool shared) {
  const std::int64_t hidden =
      setup.options.integer("hidden", 32, Range::between(1, 4096), "units of the small network");
  const auto declare = [&](const std::string& name, const std::vector<std::int64_t>& shape,
                           std::int64_t fan_in) {
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
    return setup.parameters.declare_by_layer(name, shape, Init::uniform(-bound, bound), Role::other,
                                             shared);
  };
  hidden_weight = declare("hidden_weight", {hidden, inputs}, inputs);
  hidden_bias = declare("hidden_bias", {hidden}, inputs);
  output_weight = declare("output_weight", {setup.shape.heads, hidden}, hidden);
}

}  // namespace posweep
