// An outside project's encodings, written against release 0.1 and using all its hooks. The build
// shows it only the installed headers. If a change breaks this file, mend the change.

#include "encodings/absolute.h"
#include "encodings/blocks.h"
#include "encodings/encoding.h"
#include "encodings/frequencies.h"
#include "encodings/parameters.h"
#include "encodings/positions.h"
#include "encodings/table.h"
#include "launch/program.h"
#include "support/config.h"
#include "support/errors.h"
#include "support/options.h"
#include "support/random.h"

namespace {

using posweep::AttentionBlock;
using posweep::EncodingContext;
using posweep::EncodingSetup;
using posweep::Init;

class EveryHook final : public posweep::Encoding {
 public:
  explicit EveryHook(const EncodingSetup& setup)
      : shape_(setup.shape),
        blocks_(setup.options.flag("blocks", true, "also change scores and output")),
        slopes_(setup.parameters.declare("slopes", {shape_.heads}, Init::uniform(0, 0.5))),
        gains_(setup.parameters.nested("queries").declare_by_layer("gains", {shape_.head_width()},
                                                                   Init::normal(0.3))) {
    posweep::require_causal(setup, "it was written so");
    setup.options.number("stretch", 1, posweep::Range::above(0), "of longer windows");
    evaluation_identity_ = posweep::move_out_of_identity(setup.options, {"stretch"});
  }

  at::Tensor embed(const at::Tensor& tokens, const EncodingContext& context) const override {
    const double noise = context.training ? context.random.with("noise").uniform() : 0;
    return tokens + (context.position_ids[0].unsqueeze(2) / 200 * (1 + noise)).type_as(tokens);
  }

  std::optional<posweep::Rotation> rotation(const EncodingContext& context) const override {
    const at::Tensor angles =
        context.positions().view({1, -1, 1}) * posweep::geometric_frequencies(4, 9, context.device);
    return posweep::Rotation{angles.cos(), angles.sin(), angles.cos(), angles.sin(), true};
  }

  bool transforms() const override { return true; }
  posweep::QueriesAndKeys transform(const posweep::QueriesAndKeys& given,
                                    const EncodingContext& context) const override {
    return {given.queries * (1 + *gains_.at(context.layer)), given.keys.tanh()};
  }

  at::Tensor distance_bias(const at::Tensor& distances,
                           const EncodingContext& context) const override {
    return -(*slopes_).unsqueeze(1) * distances * 8 / context.train_length;
  }

  bool works_on_blocks() const override { return blocks_; }
  at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                           const EncodingContext& context) const override {
    const at::Tensor by_distance =
        block.queries.mean(3, true) * posweep::falling_distances(block, context).cos();
    return scores + (posweep::spread_over_keys(by_distance) * block.scale) +
           block.keys.mean(3).unsqueeze(2);
  }
  at::Tensor adjust_output(const at::Tensor& output, const at::Tensor& probabilities,
                           const AttentionBlock& block,
                           const EncodingContext& /*context*/) const override {
    const at::Tensor own = block.input.narrow(1, block.first_query, output.size(2)).select(2, 0);
    return output + ((probabilities * block.distances).sum(3) * own.unsqueeze(1) / 20).unsqueeze(3);
  }

  double score_factor() const override { return 1.5; }
  void constrain() const override { (*slopes_).clamp_(0.2, 0.3); }
  std::optional<std::int64_t> longest_input() const override { return 2 * shape_.train_length; }
  std::optional<posweep::PositionIdLimits> position_id_limits() const override {
    return posweep::PositionIdLimits{202, 1};
  }
  posweep::Config evaluation_identity() const override { return evaluation_identity_; }
  void list_for_layer(std::int64_t layer, std::vector<const Encoding*>& list) const override {
    if (layer == 0) {
      list.push_back(this);
    }
  }

 private:
  posweep::ModelShape shape_;
  bool blocks_;
  posweep::Parameter slopes_;
  posweep::LayerParameter gains_;
  posweep::Config evaluation_identity_;
};

class OwnTable final : public posweep::AbsoluteEncoding {
 public:
  explicit OwnTable(const EncodingSetup& setup)
      : AbsoluteEncoding(setup),
        positions_(setup, true),
        table_(setup.parameters.declare("table", {positions_.count(), width()}, Init::constant(0),
                                        posweep::Role::position_table)) {}

 private:
  at::Tensor vectors(const EncodingContext& context) const override {
    return posweep::look_up(*table_, positions_.of(context)) +
           posweep::sines_then_cosines(context.positions(),
                                       posweep::geometric_frequencies(width(), 50, context.device));
  }

  posweep::Positions positions_;
  posweep::Parameter table_;
};

}  // namespace

int main(int argc, char** argv) {
  posweep::EncodingTable table = posweep::built_in_encodings();
  table.add(posweep::describe_encoding<EveryHook>("every-hook", "Overrides every hook"));
  table.add(posweep::describe_encoding<OwnTable>("own-table", "Builds on the absolute ones"));
  return posweep::run_program(argc, argv, table);
}
