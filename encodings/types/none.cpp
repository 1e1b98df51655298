#include "encodings/encoding.h"

namespace posweep {
namespace {

class None final : public Encoding {
 public:
  explicit None(const EncodingSetup& /*setup*/) {}

  EncodingTraits traits() const override { return {.varies_with = VariesWith::length}; }
};

}  // namespace

EncodingType none_encoding() {
  return describe_encoding<None>("none", "No encoding: only the causal mask tells of order");
}

}  // namespace posweep
