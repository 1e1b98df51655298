// Steps that are captured once and replayed.

#include <gtest/gtest.h>

#include "tests/test_device/test_device.h"
#include "tests/trainer/encoding_cases.h"
#include "tests/trainer/rig.h"

namespace posweep::testing {
namespace {

/// Scales the embeddings by a draw of the host's, in one of three ways, and yet claims a graph.
class Liar final : public Encoding {
 public:
  explicit Liar(const EncodingSetup& setup)
      : way_(setup.options.choice("way", {"scalar", "upload", "wait"}, "")) {}

  EncodingTraits traits() const override { return {.varies_with = VariesWith::tensors}; }

  at::Tensor embed(const at::Tensor& tokens, const EncodingContext& context) const override {
    const double draw = 1 + context.random.uniform();
    if (way_ == "upload") {
      return tokens * tokens.new_full({1}, draw, at::Device(at::kCPU)).to(context.device, true);
    }
    return tokens * (way_ == "wait" ? tokens.new_full({}, draw).item<double>() : draw);
  }

 private:
  std::string way_;
};

/// In a capture alone, the gradient of its one parameter is so many times what it should be.
class Spoiler final : public Encoding {
 public:
  explicit Spoiler(const EncodingSetup& setup)
      : factor_(setup.options.flag("nan", false, "") ? NAN : 2),
        shift_(setup.parameters.declare("shift", {1}, Init::constant(0))) {}

  EncodingTraits traits() const override { return {.varies_with = VariesWith::tensors}; }

  at::Tensor embed(const at::Tensor& tokens, const EncodingContext& /*context*/) const override {
    const at::Tensor shift = *shift_ * 0.1;
    if (!shift.requires_grad()) {
      return tokens * (1 + shift);
    }
    shift.register_hook([factor = is_capturing() ? factor_ : 1](const at::Tensor& gradient) {
      return gradient * factor;
    });
    return tokens * (1 + shift);
  }

 private:
  double factor_;
  Parameter shift_;
};

/// Whether it was captured. Either way, it must train to the bits of a run that launches each
/// operation. So a replay of step 1, with that step's host values, is what later steps would issue.
bool trains_as_if_launched(const RunSpec& spec, const RigOptions& options = {}) {
  Rig launched(spec, options);
  test_device().graphs = true;
  Rig rig(spec, options);
  test_device().graphs = false;
  for (const std::int64_t step : {1, 2, 3}) {
    test_device().counts = {};
    const double loss = rig.train_step.run(step).loss;
    if (step > 1 && rig.train_step.captured()) {
      EXPECT_EQ(test_device().counts.waits, 1);
      EXPECT_LE(test_device().counts.operations, 30);
    }
    EXPECT_EQ(loss, launched.train_step.run(step).loss);
    rig.logits(rig.dataset->training_batch(1, 5, 0, 1));  // an evaluation, at another length
  }
  EXPECT_TRUE(rig.replicas.values().equal(launched.replicas.values()));
  return rig.train_step.captured();
}

RunSpec on_device(const std::string& settings) {
  return small_spec("{device: cuda, " + settings + "}");
}

TEST(Graph, ReplaysEachEncodingThatDrawsNothingOnTheHost) {
  for (const std::string& encoding : encoding_cases()) {
    SCOPED_TRACE(encoding);
    const RunSpec spec = on_device("encoding: " + encoding +
                                   ", model: {layers: 2, dropout: 0.1}, train: {precision: bf16}");
    EXPECT_EQ(trains_as_if_launched(spec), encoding.find("random") == std::string::npos);
  }
}

TEST(Graph, ServesSmallModelsWhoseStepIsOnePassOfFixedShapes) {
  for (const auto& [settings, captured] :
       {std::pair{"model: {attention_dropout: 0.1, activation_dropout: 0.1}", true},
        {"train: {recompute: true}", true},
        {"train: {micro_batch: 2}", false},
        {"train: {kernels: plain}", false},
        {"train: {objective: masked}", false},
        {"model: {adaptive_cutoffs: [10, 30], adaptive_factor: 2}", false}}) {
    SCOPED_TRACE(settings);
    EXPECT_EQ(trains_as_if_launched(on_device(settings)), captured);
  }
}

TEST(Graph, LeavesOutIgnoredTargetsWhereverTheyFall) {
  const RigOptions options{.dataset = with_ignored_targets(patterned_tokens())};
  const std::vector<double> launched = Rig(on_device(""), options).train();
  test_device().graphs = true;
  Rig rig(on_device(""), options);
  test_device().graphs = false;
  for (std::size_t step = 0; const double loss : rig.train()) {
    EXPECT_NEAR(loss, launched[step++], 1e-6);
  }
  EXPECT_TRUE(rig.train_step.captured());
}

TEST(Graph, IsGivenUpWithAWarningIfItWouldFreezeAValue) {
  const AddedEncoding added(describe_encoding<Liar>("liar", ""));
  for (const auto& [way, fault] : {std::pair{"scalar", "the loss differs"},
                                   {"upload", "cannot copy"},
                                   {"wait", "cannot wait"}}) {
    RunSpec spec = on_device("");
    spec.encoding = Config::map({{"type", Config::text("liar")}, {"way", Config::text(way)}});
    ::testing::internal::CaptureStderr();
    EXPECT_FALSE(trains_as_if_launched(spec));
    EXPECT_NE(::testing::internal::GetCapturedStderr().find(fault), std::string::npos) << way;
  }
}

TEST(Graph, IsGivenUpIfOneSmallGradientIsWrongOrNan) {
  const AddedEncoding added(describe_encoding<Spoiler>("spoiler", ""));
  for (const bool nan : {false, true}) {
    RunSpec spec = on_device("");
    spec.encoding = Config::map({{"type", Config::text("spoiler")}, {"nan", Config::flag(nan)}});
    ::testing::internal::CaptureStderr();
    EXPECT_FALSE(trains_as_if_launched(spec));
    EXPECT_NE(::testing::internal::GetCapturedStderr().find("shift differs by"), std::string::npos);
  }
}

}  // namespace
}  // namespace posweep::testing
