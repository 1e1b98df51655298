#include "encodings/encoding.h"

namespace posweep {
namespace {

class Learned final : public Encoding {
 public:
  explicit Learned(const EncodingSetup& setup) : rows_(setup.shape.train_length) {
    const double deviation =
        setup.options.number("init_std", 0.02, Range::at_least(0), "of the table's first values");
    table_ = setup.parameters.declare("table", {rows_, setup.shape.width}, Init::normal(deviation),
                                      Role::position_table);
  }

  at::Tensor embed(const at::Tensor& tokens, const EncodingContext& context) const override {
    return tokens + (*table_).narrow(0, 0, context.length);
  }

  std::optional<std::int64_t> longest_input() const override { return rows_; }

 private:
  std::int64_t rows_;
  Parameter table_;
};

}  // namespace

EncodingType learned_encoding() {
  return describe_encoding<Learned>("learned", "A learned vector a position, added to the token's");
}

}  // namespace posweep
