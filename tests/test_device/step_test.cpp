// What a step costs a GPU, counted on the test device.

#include <ATen/ops/ones.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "tests/test_device/test_device.h"
#include "tests/trainer/encoding_cases.h"
#include "tests/trainer/rig.h"
#include "trainer/run/run_cost.h"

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

TEST(TestDevice, TheHostWaitsOncePerStep) {
  std::vector<std::string> cases = {"model: {adaptive_cutoffs: [10, 30], adaptive_factor: 2}",
                                    "train: {objective: masked, precision: bf16}",
                                    "train: {optimizer: nesterov, recompute: true}",
                                    "model: {dropout: 0.1, attention_dropout: 0.1}"};
  for (const std::string& encoding : encoding_cases()) {
    cases.push_back("encoding: " + encoding);
    cases.push_back("encoding: " + encoding + ", train: {precision: bf16, micro_batch: 2}");
  }
  for (const std::string& settings : cases) {
    EXPECT_EQ(cost_of_a_step(settings).waits, 1) << settings;
  }
}

TEST(TestDevice, ALayerTakesFewOperations) {
  for (const auto& [encoding, most] :
       {std::pair{"none", 51}, {"rope", 108}, {"alibi", 62}, {"t5", 89}, {"fox", 140}}) {
    const auto operations = [&](int layers) {
      return cost_of_a_step(
                 fmt::format("encoding: {}, model: {{layers: {}}}, train: {{precision: bf16}}",
                             encoding, layers))
          .operations;
    };
    EXPECT_LE(operations(3) - operations(2), most) << encoding;
  }
}

TEST(TestDevice, ThePeakIsWithinThePlan) {
  for (const std::string& encoding : encoding_cases()) {
    for (const char* precision : {"float32", "bf16"}) {
      const RunSpec spec = on_device(fmt::format(
          "encoding: {}, seq_len: 150, model: {{layers: 4, width: 64, heads: 4}}, train: "
          "{{batch_tokens: 300, precision: {}}}",
          encoding, precision));
      Rig rig(spec);
      const double before = test_device().live_bytes;
      rig.device->reset_peak_bytes();
      rig.train_step.run(1);
      // Only what grows with the micro-batch, since cuBLAS's fixed share would hide a fault here.
      const MemoryModel memory(spec, run_cost(spec, 37, encodings()).params, 37, 1, /*gpu=*/true);
      EXPECT_LT(test_device().peak_bytes - before,
                memory.peak_bytes({1, 2}) - memory.peak_bytes({1, 0}))
          << encoding << " in " << precision;
    }
  }
}

TEST(TestDevice, AttentionTakesTheKernelThatIsRecorded) {
  for (const auto& [settings, kernel] :
       {std::pair{"encoding: rope, train: {precision: bf16}", "cudnn"},
        {"encoding: rope, train: {precision: bf16, deterministic: true}", "flash"},
        {"encoding: rope", "efficient"},
        {"encoding: t5, train: {precision: bf16}", "efficient"},
        {"encoding: rope, model: {width: 12}, train: {precision: bf16}", "blocks"},
        {"encoding: shaw", "blocks"}}) {
    Rig rig(on_device(settings));
    test_device().counts = {};
    rig.train_step.run(1);
    EXPECT_EQ(rig.replicas.model().attention_kernels(), kernel) << settings;
    auto& ran = test_device().counts.by_name;
    for (const std::string other : {"cudnn", "flash", "efficient"}) {
      EXPECT_EQ(ran[other + " backward"], other == kernel ? 2 : 0) << settings;
    }
    ran.clear();
    rig.logits(rig.batch(1));
    EXPECT_EQ(ran["cudnn"], 0) << "it would plan anew for each shape of an evaluation";
  }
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

TEST(TestDevice, TheHeadIsPaddedAndScoresOnlyTheRowsThatCount) {
  const RigOptions odd{.dataset = patterned_tokens(5001)};
  const std::string train = "train: {precision: bf16, batch_tokens: 1200";
  DeviceCounts all = cost_of_a_step(train + "}", odd);
  EXPECT_GT(all.by_name["wide product"], 0);
  EXPECT_EQ(all.by_name["misaligned product"], 0);
  EXPECT_LT(cost_of_a_step(train + ", objective: masked, mask_rate: 0.1}", odd).bytes,
            0.3 * all.bytes);
}

}  // namespace
}  // namespace posweep::testing
