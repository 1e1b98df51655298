// What a step costs a GPU, counted on the test device.

#include <ATen/ops/ones.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "tests/test_device/test_device.h"
#include "tests/trainer/rig.h"

namespace posweep::testing {
namespace {

RunSpec on_device(const std::string& settings) {
  return small_spec("{device: cuda, " + settings + "}");
}

/// Of the second step, since the first may set things up.
DeviceCounts cost_of_a_step(const std::string& settings, const RigOptions& options = {}) {
  Rig rig(on_device(settings), options);
  rig.train_step.run(1);
  test_device().counts = {};
  rig.train_step.run(2);
  return test_device().counts;
}

TEST(TestDevice, CatchesWhatAGpuWould) {
  test_device();
  const at::Tensor x = at::ones({4, 4}, at::Device(kTestDevice, 0));
  EXPECT_THROW(x.index_select(0, at::ones({2}, at::kLong)), c10::Error);
  EXPECT_DEATH(fmt::print("{}", *x.data_ptr<float>()), "");
  test_device().counts = {};
  EXPECT_EQ(x.add(x).sum().item<double>(), 32);
  EXPECT_EQ(test_device().counts.waits, 1);
  EXPECT_GE(test_device().counts.bytes, 4 * 64);
}

TEST(TestDevice, BlocksHave128QueriesAndShareALayersGates) {
  DeviceCounts counts = cost_of_a_step(
      "encoding: fox, seq_len: 512, model: {layers: 1}, train: {batch_tokens: 2048}");
  EXPECT_EQ(counts.by_name["_softmax"], 2 * 512 / 128);
  EXPECT_EQ(counts.by_name["log_sigmoid_forward"], 1);
}

TEST(TestDevice, BlocksShareALayersProjections) {
  DeviceCounts counts = cost_of_a_step(
      "encoding: transformer-xl, seq_len: 512, model: {layers: 1}, train: {batch_tokens: 512}");
  EXPECT_EQ(counts.by_name["sin"], 1);
}

TEST(TestDevice, TheWeightsAreRoundedOncePerStep) {
  // With a token or two at a time, nearly all bytes are those of the weights and their gradients.
  const auto bytes = [](int micro_batch) {
    return cost_of_a_step(fmt::format("encoding: none, seq_len: 2, model: {{width: 256}}, train: "
                                      "{{precision: bf16, batch_tokens: 4, micro_batch: {}}}",
                                      micro_batch))
        .bytes;
  };
  constexpr double kWeights = 2 * 12 * 256 * 256;
  // A further pass reads 2 bytes for each, going forward. To round them would move 6 more.
  EXPECT_LT(bytes(1) - bytes(2), 5 * kWeights);
}

TEST(TestDevice, TheHeadScoresOnlyTheRowsThatCount) {
  const RigOptions odd{.dataset = patterned_tokens(5001)};
  const std::string train = "train: {precision: bf16, batch_tokens: 1200";
  const DeviceCounts all = cost_of_a_step(train + "}", odd);
  EXPECT_LT(cost_of_a_step(train + ", objective: masked, mask_rate: 0.1}", odd).bytes,
            0.3 * all.bytes);
}

TEST(TestDevice, MuonsStacksMoveEachMatrixAsTheCpuDoes) {
  const RunSpec spec = on_device(
      "model: {layers: 3, kv_heads: 1, activation: swiglu}, train: {optimizer: muon, steps: 3}");
  RunSpec on_cpu = spec;
  on_cpu.device = DeviceChoice::cpu;
  Rig stacked(spec);
  Rig single(on_cpu);
  const at::Tensor first = single.replicas.values().clone();
  test_device().counts = {};
  stacked.train();
  single.train();
  // Three products in each of five rounds, for four shapes.
  EXPECT_EQ(test_device().counts.by_name["baddbmm"], 3 * 3 * 5 * 4);
  EXPECT_LT(
      relative_error(stacked.replicas.values().cpu() - first, single.replicas.values() - first),
      1e-3);
}

}  // namespace
}  // namespace posweep::testing
