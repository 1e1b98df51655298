#include "encodings/encoding.h"
#include "launch/program.h"

namespace {

/// bias = -height of the head x (1 - exp(-|distance| / reach)): a penalty that levels off.
class Plateau final : public posweep::Encoding {
 public:
  explicit Plateau(const posweep::EncodingSetup& setup)
      : reach_(setup.options.number("reach", 32, posweep::Range::above(0), "of the penalty")),
        heights_(setup.parameters.declare_by_layer("heights", {setup.shape.heads},
                                                   posweep::Init::uniform(0, 4))) {}

  at::Tensor distance_bias(const at::Tensor& distances,
                           const posweep::EncodingContext& context) const override {
    const at::Tensor far = distances.abs().to(at::kDouble);
    return (*heights_.at(context.layer)).unsqueeze(1) * (-far / reach_).expm1();
  }

 private:
  double reach_;
  posweep::LayerParameter heights_;
};

}  // namespace

int main(int argc, char** argv) {
  posweep::EncodingTable table = posweep::built_in_encodings();
  table.add(posweep::describe_encoding<Plateau>("plateau", "A learned penalty that levels off"));
  return posweep::run_program(argc, argv, table);
}
