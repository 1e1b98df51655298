#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/trainer/rig.h"

namespace posweep::testing {
namespace {

/// After five steps, the root mean square of the embeddings, the last block's output and the
/// logits.
std::vector<double> activations(const std::string& model, const std::string& train) {
  Rig rig(
      small_spec(fmt::format("{{encoding: rope, model: {{{}}}, train: {{steps: 5, lr: 0.01, "
                             "warmup: 0, decay: constant, {}}}}}",
                             model, train)));
  rig.train();
  const Batch batch = rig.batch(6);
  std::vector<at::Tensor> layers;
  rig.replicas.model().hidden(DeviceBatch(batch, at::kCPU, RandomKey(), false), &layers);
  std::vector<double> sizes;
  for (const at::Tensor& x : {layers.front(), layers.back(), rig.logits(batch)}) {
    sizes.push_back(x.square().mean().sqrt().item<double>());
  }
  return sizes;
}

/// The largest factor by which one of them differs between two shapes.
double drift(const std::string& small, const std::string& large, const std::string& train) {
  const std::vector<double> before = activations(small, train);
  const std::vector<double> after = activations(large, train);
  double most = 1;
  for (std::size_t i = 0; i < before.size(); ++i) {
    most = std::max({most, after[i] / before[i], before[i] / after[i]});
  }
  fmt::print("{} | {} | {}: {:.2f}\n", small, large, train, most);
  return most;
}

TEST(Mup, ActivationsKeepTheirSizeOverEightTimesTheWidthOrDepth) {
  const std::string llama =
      ", norm: rmsnorm, activation: swiglu, tie_embeddings: false, qk_norm: true";
  for (const auto& [small, large] : std::vector<std::pair<std::string, std::string>>{
           {"layers: 2, width: 64, heads: 4", "layers: 2, width: 512, heads: 32"},
           {"layers: 2, width: 64, heads: 4", "layers: 2, width: 512, heads: 4"},
           {"layers: 2, width: 64, heads: 4" + llama, "layers: 2, width: 512, heads: 8" + llama},
           {"layers: 2, width: 64, heads: 4", "layers: 16, width: 64, heads: 4"}}) {
    EXPECT_LT(drift(small, large, "parametrization: mup"), 1.5);
    EXPECT_GT(drift(small, large, "parametrization: standard"), 3);
  }
  EXPECT_LT(
      drift("width: 64, heads: 4", "width: 512, heads: 8", "parametrization: mup, optimizer: muon"),
      1.5);
}

/// Notes the spread of the last layer's scores, as the logarithms of its probabilities show it.
class ScoreSpread final : public Encoding {
 public:
  EncodingTraits traits() const override { return {.works_on_blocks = true}; }
  at::Tensor adjust_output(const at::Tensor& output, const at::Tensor& probabilities,
                           const AttentionBlock& /*block*/,
                           const EncodingContext& /*context*/) const override {
    spread = probabilities.select(2, -1)
                 .slice(2, 0, -1)
                 .clamp_min(1e-30)
                 .log()
                 .std(2)
                 .mean()
                 .item<double>();
    return output;
  }

  mutable double spread = 0;
};

/// After ten steps, the spread of the scores and the size of the embeddings and the last output.
std::vector<double> coordinates(const std::string& encoding, const std::string& model, bool whole) {
  Rig rig(
      small_spec(fmt::format("{{encoding: {}, model: {{layers: 1, {}}}, train: {{steps: 10, lr: "
                             "0.01, warmup: 0, decay: constant, "
                             "parametrization: mup, mup_encodings: {}}}}}",
                             encoding, model, whole)));
  rig.train();
  const Batch batch = rig.batch(11);
  DeviceBatch observed(batch, at::kCPU, RandomKey(), false);
  const ScoreSpread scores;
  observed.observer = &scores;
  std::vector<at::Tensor> layers;
  rig.replicas.model().hidden(observed, &layers);
  const auto size = [](const at::Tensor& x) { return x.square().mean().sqrt().item<double>(); };
  return {scores.spread, size(layers.front()), size(layers.back())};
}

/// The largest factor by which one of them grows from a width of 64 to `large`.
double growth(const std::string& encoding, const std::string& large, bool whole = true) {
  const std::vector<double> before = coordinates(encoding, "width: 64, heads: 4", whole);
  const std::vector<double> after = coordinates(encoding, large, whole);
  const double most = std::max({after[0] / before[0], after[1] / before[1], after[2] / before[2]});
  fmt::print("{} | {} | {}: {:.2f} {:.2f} {:.2f}\n", encoding, large, whole, after[0] / before[0],
             after[1] / before[1], after[2] / before[2]);
  return most;
}

TEST(Mup, NoEncodingsScoresGrowWithTheWidth) {
  // The papers' values of these follow the width or the heads, and a new folder tunes them.
  std::map<std::string, std::string> main_settings = {{"alibi", "min_slope: 0.1"},
                                                      {"sandwich", "min_slope: 0.1"},
                                                      {"learned", "scale: 0.25"},
                                                      {"sinusoidal", "scale: 0.25"}};
  for (const EncodingType& type : encoding_types()) {
    if (type.name == "hybrid" || type.name == "coupled") {  // which need parts, or a task
      continue;
    }
    const std::string entry = fmt::format("{{type: {}, {}}}", type.name, main_settings[type.name]);
    for (const char* large : {"width: 384, heads: 24", "width: 384, heads: 4"}) {
      EXPECT_LT(growth(entry, large), 1.5) << entry << ", " << large;
    }
  }
  EXPECT_GT(growth("transformer-xl", "width: 768, heads: 48", /*whole=*/false), 1.5);
}

TEST(Mup, APositionWeighsTheSameBesideATokenAtAnyWidth) {
  for (const char* type : {"learned", "sinusoidal"}) {
    for (const char* more :
         {"model: {width: 32}", "model: {width: 512}",
          "model: {width: 512, scale_embeddings: false}",
          "model: {width: 128, init: fairseq, scale_embeddings: false}",
          "model: {width: 128, init: t5}", "model: {width: 512}, train: {parametrization: mup}"}) {
      const auto embedded = [&](const std::string& encoding) {
        const Rig rig(small_spec(fmt::format("{{encoding: {}, {}}}", encoding, more)));
        const Batch batch = rig.batch(1);
        std::vector<at::Tensor> layers;
        rig.replicas.model().hidden(DeviceBatch(batch, at::kCPU, RandomKey(), false), &layers);
        return layers.front();
      };
      const at::Tensor tokens = embedded("none");
      const at::Tensor positions = embedded(fmt::format("{{type: {}, scale: 0.5}}", type)) - tokens;
      EXPECT_NEAR((positions.norm() / tokens.norm()).item<double>(), 0.5, 0.05)
          << type << ", " << more;
    }
  }
}

TEST(Mup, IsStandardAtItsBase) {
  const std::string model = "layers: 2, width: 64, heads: 4";
  EXPECT_EQ(activations(model, "parametrization: mup"),
            activations(model, "parametrization: standard"));
}

}  // namespace
}  // namespace posweep::testing
