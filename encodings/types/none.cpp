#include "encodings/encoding.h"

namespace posweep {
namespace {

class None final : public Encoding {
 public:
  explicit None(const EncodingSetup& /*setup*/) {}
};

}  // namespace

EncodingType none_encoding() {
  return describe_encoding<None>("none", "No encoding: only the causal mask tells of order");
}

}  // namespace posweep
