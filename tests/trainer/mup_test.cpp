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

TEST(Mup, IsStandardAtItsBase) {
  const std::string model = "layers: 2, width: 64, heads: 4";
  EXPECT_EQ(activations(model, "parametrization: mup"),
            activations(model, "parametrization: standard"));
}

}  // namespace
}  // namespace posweep::testing
