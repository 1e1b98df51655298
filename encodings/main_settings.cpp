#include "encodings/main_settings.h"

#include <cmath>

#include "encodings/parameters.h"

namespace posweep {

double read_rotary_base(const EncodingSetup& setup) {
  // The best base grows with the length: the usual 10,000 suits a few thousand tokens.
  const double start = std::pow(10, std::round(std::log10(4 * setup.shape.train_length)));
  return setup.options.number("base", 10000, Range::above(1).as_main_setting({start, 10}),
                              "of the wavelengths");
}

void read_lr_scale(const EncodingSetup& setup) {
  setup.parameters.scale_rates(
      setup.options.number("lr_scale", 1, Range::above(0).as_main_setting({4, 4}),
                           "multiplies the learning rate of its parameters"));
}

std::optional<std::vector<double>> read_slope_range(const EncodingSetup& setup) {
  // Short windows call for steep slopes. At 8,192 tokens this is the paper's gentlest, 1/256.
  const double start =
      std::exp2(std::round(std::log2(32 / static_cast<double>(setup.shape.train_length))));
  const auto low = setup.options.optional_number(
      "min_slope", Range::above(0).as_main_setting({start, 4}),
      "spreads the heads' slopes from here to max_slope, however many heads there are");
  const auto high = setup.options.optional_number("max_slope", Range::above(0).searched({2, 4}),
                                                  "the other end of that range; by default 2");
  if (!low && !high) {
    return std::nullopt;
  }
  const double steepest = high.value_or(2);
  const auto heads = static_cast<double>(setup.shape.heads);
  std::vector<double> slopes(setup.shape.heads);
  for (int head = 0; double& slope : slopes) {
    slope = steepest * std::pow(low.value_or(0x1p-8) / steepest, (head++ + 0.5) / heads);
  }
  return slopes;
}

}  // namespace posweep
