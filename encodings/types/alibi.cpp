#include <ATen/ops/tensor.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "encodings/encoding.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// 2^(-8h / n) for the largest power of two n that fits, then every other slope of 2n heads.
std::vector<double> standard_slopes(std::int64_t heads) {
  const auto whole = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(heads)));
  std::vector<double> slopes;
  for (std::int64_t head = 1; head <= heads; ++head) {
    const std::int64_t half_steps = head <= whole ? 2 * head : (2 * (head - whole)) - 1;
    slopes.push_back(
        std::exp2(-4.0 * static_cast<double>(half_steps) / static_cast<double>(whole)));
  }
  return slopes;
}

/// bias = -slope of the head x |distance|
class Alibi final : public Encoding {
 public:
  explicit Alibi(const EncodingSetup& setup) : slopes_(standard_slopes(setup.shape.heads)) {
    if (const auto slope = setup.options.optional_number(
            "slope", Range::above(0), "one for all heads; by default 2^(-8h / heads) for head h")) {
      std::ranges::fill(slopes_, *slope);
    } else {
      slopes_ = read_slope_range(setup).value_or(slopes_);
    }
    if (setup.options.flag("learned", false, "learn the slopes, starting from these")) {
      std::vector<double> logarithms = slopes_;
      for (double& value : logarithms) {
        value = std::log(value);
      }
      log_slopes_ =
          setup.parameters.declare("log_slopes", {setup.shape.heads}, Init::values(logarithms));
    }
  }

  EncodingTraits traits() const override {
    return {.varies_with = log_slopes_ ? VariesWith::tensors : VariesWith::length};
  }

  at::Tensor distance_bias(const at::Tensor& distances,
                           const EncodingContext& context) const override {
    const at::Tensor slopes = log_slopes_
                                  ? (*log_slopes_).exp()
                                  : at::tensor(slopes_, at::kDouble).to(context.device, true);
    return slopes.unsqueeze(1) * distances.abs().neg();
  }

 private:
  std::vector<double> slopes_;
  Parameter log_slopes_;  // so that the slopes stay positive
};

}  // namespace

EncodingType alibi_encoding() {
  return describe_encoding<Alibi>("alibi",
                                  "A penalty that is linear in distance (Press et al. 2022)");
}

}  // namespace posweep
