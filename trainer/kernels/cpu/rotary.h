#pragma once

#include <optional>

#include "encodings/encoding.h"
#include "trainer/kernels/cpu/simd/attention.h"
#include "trainer/kernels/tensors.h"

namespace posweep {

/// A rotation's tables, as the vector kernels read them.
class Rotary {
 public:
  explicit Rotary(const std::optional<Rotation>& given) {
    if (given) {
      const auto dense = [](const at::Tensor& x) { return x.to(at::kFloat).contiguous(); };
      tables_ = {dense(given->query_cos), dense(given->query_sin), dense(given->key_cos),
                 dense(given->key_sin), given->interleaved};
    }
  }

  cpu::RotaryTables of_queries(std::int64_t sample) const {
    return of(tables_.query_cos, tables_.query_sin, sample);
  }
  cpu::RotaryTables of_keys(std::int64_t sample) const {
    return of(tables_.key_cos, tables_.key_sin, sample);
  }

 private:
  cpu::RotaryTables of(const at::Tensor& cos, const at::Tensor& sin, std::int64_t sample) const {
    if (!cos.defined()) {
      return {};
    }
    const std::int64_t at = cos.size(0) == 1 ? 0 : sample * cos.stride(0);
    return {floats(cos, at), floats(sin, at), cos.size(2), tables_.interleaved};
  }

  Rotation tables_;
};

}  // namespace posweep
