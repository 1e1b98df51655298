#include "encodings/encoding.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include <stdexcept>

namespace posweep {

at::Tensor EncodingContext::positions() const {
  return at::arange(length, at::TensorOptions(device).dtype(at::kDouble));
}

at::Tensor EncodingContext::document_positions() const {
  const at::Tensor all =
      at::arange(length, at::TensorOptions(device).dtype(at::kLong)).unsqueeze(0);
  return documents.defined() ? all - documents[0] : all;
}

at::Tensor EncodingContext::spans() const {
  const at::Tensor all =
      at::arange(length, at::TensorOptions(device).dtype(at::kLong)).unsqueeze(0);
  const std::int64_t reach = window > 0 ? window : length;
  const at::Tensor near = at::stack({all - (reach - 1), all + reach}).clamp(0, length);
  return documents.defined() ? near.clamp(documents[0], documents[1]) : near;
}

void check_traits(const Encoding& encoding, const EncodingTraits& overrides,
                  const std::string& name) {
  const auto check = [&](bool EncodingTraits::* trait, const char* spelling, const char* hooks) {
    if (encoding.traits().*trait != overrides.*trait) {
      throw std::logic_error("traits() of the encoding " + name + " must set " + spelling +
                             " if, and only if, it overrides " + hooks);
    }
  };
  check(&EncodingTraits::transforms, "transforms", "transform()");
  check(&EncodingTraits::works_on_blocks, "works_on_blocks",
        "score_terms(), adjust_scores() or adjust_output()");
}

void require_causal(const EncodingSetup& setup, const std::string& reason) {
  if (!setup.shape.causal) {
    const std::string type = setup.options.resolved().at("type").scalar();
    setup.options.reject("type", "cannot be used with bidirectional attention: " + type +
                                     " is defined only causally, since " + reason +
                                     "; leave it out of masked runs");
  }
}

Config move_out_of_identity(Options& options, const std::vector<std::string>& keys) {
  Config moved;
  for (const std::string& key : keys) {
    if (const Config* value = options.identity().find(key)) {
      moved.set(key, *value);
      options.exclude_from_identity(key);
    }
  }
  return moved;
}

}  // namespace posweep
