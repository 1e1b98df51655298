#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "datasets/dataset.h"
#include "encodings/encoding.h"
#include "trainer/kernels/dropout.h"

namespace posweep {

/// The input id of a masked token, under the masked objective.
inline constexpr std::int64_t kMaskedInput = -1;

/// All that differs from one pass through the model to the next, on its device. It refers to the
/// batch, which must outlive the backward pass.
class DeviceBatch {
 public:
  DeviceBatch(const Batch& batch, at::Device device, RandomKey random, bool training);

  /// Puts another batch of the same shape into the same memory, where a captured pass reads it.
  /// That covers the documents and each dropout's keys, if they have been asked for.
  void refill(const Batch& batch, RandomKey random);

  Dropout dropout(double rate, std::string_view site_name, std::int64_t layer = 0,
                  std::int64_t heads = 1) const;

  /// For EncodingContext::documents.
  at::Tensor documents() const;

  at::Tensor inputs;   // int64 [B, T]
  at::Tensor targets;  // int64 [B, T]; at first on the host, which can pick the rows that count
  EncodingContext context;
  double score_factor = 1;  // on the scores of every layer
  /// If set, its adjust_output() gets every layer's attention probabilities, which must then be
  /// materialised.
  const Encoding* observer = nullptr;

 private:
  using Site = std::tuple<std::string, std::int64_t, std::int64_t>;  // name, layer and heads

  at::Tensor draw_keys(const Site& site) const;

  struct OnDemand {
    const Batch* batch;
    std::map<Site, at::Tensor> keys;
    at::Tensor documents;
  };
  std::shared_ptr<OnDemand> made_;  // shared with its copies
};

}  // namespace posweep
