#include "encodings/absolute.h"

namespace posweep {
namespace {

/// The task numbers its tokens so that those which belong together, such as digits of one weight,
/// share an id. With several streams of ids, a token gets the sum of their vectors.
class Coupled final : public AbsoluteEncoding {
 public:
  explicit Coupled(const EncodingSetup& setup)
      : AbsoluteEncoding(setup, /*own_scale=*/0.02),
        largest_(setup.options.integer("max_position", 255, Range::between(1, 1 << 24),
                                       "the largest id in the table")),
        tables_(setup.options.integer("tables", 1, Range::between(1, 16),
                                      "1 for all streams of ids, or one for each")) {
    const double deviation =
        setup.options.number("init_std", 0.02, Range::at_least(0), "of the table's first values");
    table_ = setup.parameters.declare("table", {tables_, largest_ + 1, width()},
                                      Init::normal(deviation), Role::position_table);
  }

  EncodingTraits traits() const override { return {.varies_with = VariesWith::tensors}; }

  std::optional<PositionIdLimits> position_id_limits() const override {
    return PositionIdLimits{.largest = largest_, .streams = tables_ == 1 ? 0 : tables_};
  }

 private:
  at::Tensor vectors(const EncodingContext& context) const override {
    const at::Tensor& ids = context.position_ids;
    if (!ids.defined()) {
      throw InputError("the encoding coupled needs position ids, and this input has none");
    }
    at::Tensor sum = look_up((*table_)[0], ids[0]);
    for (std::int64_t stream = 1; stream < ids.size(0); ++stream) {
      sum = sum + look_up((*table_)[tables_ == 1 ? 0 : stream], ids[stream]);
    }
    return sum;
  }

  std::int64_t largest_;
  std::int64_t tables_;
  Parameter table_;
};

}  // namespace

EncodingType coupled_encoding() {
  return describe_encoding<Coupled>(
      "coupled", "A learned vector for each position id that the task supplies (Cho et al. 2024)");
}

}  // namespace posweep
