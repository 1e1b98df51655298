#include "encodings/absolute.h"
#include "encodings/positions.h"

namespace posweep {
namespace {

class Learned final : public AbsoluteEncoding {
 public:
  explicit Learned(const EncodingSetup& setup)
      : AbsoluteEncoding(setup, /*own_scale=*/0.02), positions_(setup, /*absolute=*/true) {
    Options& options = setup.options;
    const double deviation =
        options.number("init_std", 0.02, Range::at_least(0), "of the table's first values");
    interpolate_ = options.flag("interpolate", false, "stretch the table over longer windows");
    if (interpolate_ && positions_.randomized()) {
      options.reject("interpolate",
                     "does not go with randomized positions; raise max_position instead");
    }
    evaluation_identity_ = move_out_of_identity(options, {"interpolate"});
    table_ = setup.parameters.declare("table", {positions_.count(), width()},
                                      Init::normal(deviation), Role::position_table);
  }

  std::optional<std::int64_t> longest_input() const override {
    return interpolate_ ? std::nullopt : std::optional(positions_.count());
  }

  EncodingTraits traits() const override { return {.varies_with = positions_.varies_with()}; }
  Config evaluation_identity() const override { return evaluation_identity_; }

 private:
  at::Tensor vectors(const EncodingContext& context) const override {
    const std::int64_t rows = positions_.count();
    if (context.length <= rows) {
      return look_up(*table_, positions_.of(context));
    }
    TORCH_CHECK(interpolate_, "a window of ", context.length, " tokens is past the end of the ",
                rows, " learned positions");
    // The window's first and last positions fall on the table's first and last rows.
    const at::Tensor token_positions =
        context.document_positions().to(at::kDouble) * (rows - 1) / (context.length - 1);
    const at::Tensor below = token_positions.to(at::kLong);
    return look_up(*table_, below)
        .lerp(look_up(*table_, (below + 1).clamp_max(rows - 1)),
              (token_positions - below).unsqueeze(2).to((*table_).scalar_type()));
  }

  Positions positions_;
  bool interpolate_ = false;
  Config evaluation_identity_;
  Parameter table_;
};

}  // namespace

EncodingType learned_encoding() {
  return describe_encoding<Learned>("learned",
                                    "A learned vector per position, added to the token's");
}

}  // namespace posweep
