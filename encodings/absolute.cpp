#include "encodings/absolute.h"

#include <ATen/ops/cat.h>
#include <fmt/format.h>

#include <algorithm>

namespace posweep {

AbsoluteEncoding::AbsoluteEncoding(const EncodingSetup& setup, double own_scale, double first_guess)
    : width_(setup.shape.width) {
  Options& options = setup.options;
  if (const auto scale = options.optional_number(
          "scale", Range::above(0).as_main_setting({first_guess, 4}),
          "a position's size beside a token's at the start, whatever the width")) {
    factor_ = *scale * setup.shape.token_scale / own_scale;
  }
  const bool concat =
      options.choice("combine", {"add", "concat"}, "how it joins the token's vector") == "concat";
  const auto own_width = options.optional_integer(
      "concat_width", Range::at_least(1), "features that concat gives it; by default width / 4");
  if (!concat) {
    if (own_width) {
      options.reject("concat_width",
                     "has no effect unless combine is concat; set that, or remove it");
    }
    return;
  }
  width_ = own_width.value_or(std::max<std::int64_t>(1, setup.shape.width / 4));
  if (width_ >= setup.shape.width) {
    options.reject("concat_width",
                   fmt::format("is {}, which leaves the token none of the model's {} features; "
                               "lower it",
                               width_, setup.shape.width));
  }
}

at::Tensor AbsoluteEncoding::embed(const at::Tensor& tokens, const EncodingContext& context) const {
  const at::Tensor own =
      (factor_ == 1 ? vectors(context) : vectors(context) * factor_).to(tokens.scalar_type());
  if (width_ == tokens.size(2)) {
    return tokens + own;
  }
  return at::cat({tokens.slice(2, 0, -width_), own.expand({tokens.size(0), -1, -1})}, 2);
}

at::Tensor look_up(const at::Tensor& table, const at::Tensor& ids) {
  return table.index_select(0, ids.flatten()).unflatten(0, ids.sizes());
}

}  // namespace posweep
