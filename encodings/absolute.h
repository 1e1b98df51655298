#pragma once

#include <cstdint>
#include <vector>

#include "encodings/encoding.h"

namespace posweep {

/// An encoding that gives each token a vector, with the options `scale`, `combine` and
/// `concat_width`.
class AbsoluteEncoding : public Encoding {
 public:
  /// `own_scale` is the usual root mean square of vectors() at the start. Tuning searches for
  /// `scale` from `first_guess` on.
  AbsoluteEncoding(const EncodingSetup& setup, double own_scale, double first_guess = 0.25);

  at::Tensor embed(const at::Tensor& tokens, const EncodingContext& context) const final;
  void list_for_layer(std::int64_t /*layer*/, std::vector<const Encoding*>& /*list*/) const final {}

 protected:
  /// [1 or B, T, width()]
  virtual at::Tensor vectors(const EncodingContext& context) const = 0;
  std::int64_t width() const { return width_; }

 private:
  std::int64_t width_;
  double factor_ = 1;
};

/// The rows of `table` [R, W] that `ids` [B, T] name: [B, T, W].
at::Tensor look_up(const at::Tensor& table, const at::Tensor& ids);

}  // namespace posweep
