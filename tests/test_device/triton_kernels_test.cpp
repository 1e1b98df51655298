// Our own GPU kernels, in Triton's interpreter.

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/yaml.h"
#include "tests/test_device/test_device.h"
#include "tests/trainer/kernel_cases.h"
#include "tests/trainer/rig.h"
#include "trainer/kernels/gpu/launcher.h"
#include "trainer/tools/doctor/doctor.h"

namespace posweep::testing {
namespace {

BackEnd interpreted(const std::string& name, at::ScalarType type, double tolerance) {
  const auto open = [type] {
    test_device();
    return fused_kernels(kTestDevice, type, {.triton = interpreted_kernels(type)});
  };
  return {name, open, kTestDevice, tolerance, 16, AttentionKernel::triton, /*interpreted=*/true};
}

BackEnd library() {
  const auto open = [] {
    test_device();
    return fused_kernels(kTestDevice, at::kFloat);
  };
  return {.name = "library",
          .open = open,
          .device = kTestDevice,
          .multiple = 8,
          .biased = AttentionKernel::efficient};
}

// The interpreter has no bf16, so it takes a type with more digits and one with a few more.
INSTANTIATE_TEST_SUITE_P(Gpu, EveryBackEnd,
                         ::testing::Values(library(), interpreted("own_float32", at::kFloat, 1e-5),
                                           interpreted("own_fp16", at::kHalf, 2e-3)),
                         [](const auto& given) { return given.param.name; });

class TritonKernelsTest : public ::testing::Test {
 protected:
  void SetUp() override { test_device().triton_kernels = true; }
  void TearDown() override { test_device().triton_kernels = false; }

  /// Of two tiles of positions, and two sequences.
  static RunSpec spec_of(const std::string& changes) {
    return small_spec(parse_yaml("{device: cuda, seq_len: 131, model: {layers: 1, width: 64, "
                                 "heads: 2}, train: {batch_tokens: 262, precision: bf16}}",
                                 "base")
                          .merged_with(parse_yaml("{" + changes + "}", "changes"))
                          .canonical());
  }
};

TEST_F(TritonKernelsTest, AllMatchFloat64InTheDoctorsSmallCases) {
  const auto world = single_process();
  std::vector<std::string> passed;
  check_kernels({.device = "cuda", .world = *world, .report = [&](const Finding& finding) {
                   EXPECT_TRUE(finding.passed) << finding.subject << ": " << finding.detail;
                   passed.push_back(finding.subject);
                 }});
  EXPECT_EQ(passed.back(), "attention, own");
  for (const auto& [name, kernel] : interpreted_kernels()->all()) {
    EXPECT_GT(test_device().counts.by_name[name], 0) << name;
  }
}

TEST_F(TritonKernelsTest, GiveTheCpusLossAndGradientsWithOneWait) {
  for (const char* settings :
       {"encoding: alibi, model: {norm: rmsnorm, bias: false, width: 96, activation: swiglu}",
        "encoding: {type: hybrid, parts: [rope, t5, fox]}",
        "encoding: fox, model: {norm_place: both}, train: {recompute: true}",
        "encoding: {type: hybrid, parts: [xpos, kerple]}, model: {width: 32}",
        "encoding: t5, train: {objective: masked}",
        ("encoding: rope, model: {layers: 2, dropout: 0.2, attention_dropout: 0.2, "
         "activation_dropout: 0.2}")}) {
    SCOPED_TRACE(settings);
    Rig ours(spec_of(settings));
    RunSpec plain = ours.spec;
    plain.device = DeviceChoice::cpu;
    plain.train.precision = Precision::float32;
    Rig cpu(plain);
    ours.perturb();
    cpu.perturb();
    test_device().counts = {};
    const StepResult found = ours.train_step.run(1);
    EXPECT_EQ(test_device().counts.waits, 1);
    EXPECT_EQ(ours.replicas.model().attention_kernels(), "own");
    EXPECT_NEAR(found.loss, cpu.train_step.run(1).loss, 2e-3);
    for (std::size_t i = 0; const auto& slot : cpu.replicas.model().parameters()) {
      const at::Tensor gradient = ours.replicas.model().parameters()[i++]->tensor.grad().cpu();
      EXPECT_LT(relative_error(gradient, slot->tensor.grad()), 5e-2) << slot->name;
    }
  }
}

TEST_F(TritonKernelsTest, TakeAtMost40OperationsForALayerWithRope) {
  const auto operations = [&](int layers) {
    Rig rig(spec_of(fmt::format(
        "encoding: rope, seq_len: 8, model: {{layers: {}}}, train: {{batch_tokens: 16}}", layers)));
    rig.train_step.run(1);  // which makes the tables of angles
    test_device().counts = {};
    rig.train_step.run(2);
    return test_device().counts.operations;
  };
  EXPECT_LE(operations(2) - operations(1), 40);
}

TEST_F(TritonKernelsTest, GiveTheSameBitsInAGraph) {
  const RunSpec spec = spec_of(
      "encoding: {type: hybrid, parts: [rope, alibi]}, seq_len: 8, model: {dropout: 0.1, "
      "attention_dropout: 0.1}, train: {steps: 2, batch_tokens: 16}");
  const std::vector<double> launched = Rig(spec).train();
  test_device().graphs = true;
  Rig rig(spec);
  test_device().graphs = false;
  EXPECT_EQ(rig.train(), launched);
  EXPECT_TRUE(rig.train_step.captured());
}

TEST_F(TritonKernelsTest, TakeNoMoreOperationsForALongerSequence) {
  for (const char* encoding : {"alibi", "t5", "fox"}) {
    const auto operations = [&](int length) {
      Rig rig(
          spec_of(fmt::format("encoding: {0}, seq_len: {1}, model: {{width: 16, heads: 1}}, "
                              "train: {{batch_tokens: {1}}}",
                              encoding, length)));
      test_device().counts = {};
      rig.train_step.run(1);
      return test_device().counts.operations;
    };
    EXPECT_EQ(operations(20), operations(140)) << encoding;
  }
}

TEST_F(TritonKernelsTest, RefuseAnArgumentThatTheCompiledCodeWouldMisread) {
  const at::Tensor floats = at::empty({2, 64}, at::Device(kTestDevice, 0)).zero_();
  const gpu::Arguments right = {{"logits", floats},
                                {"targets", floats.new_zeros({2}, at::kLong)},
                                {"losses", floats.new_zeros({2})},
                                {"d_logits", at::Tensor()},
                                {"columns", 64L},
                                {"vocabulary", 50L},
                                {"backward", 0L}};
  interpreted_kernels()->launch("cross_entropy narrow", 2, right);
  EXPECT_NEAR(std::get<at::Tensor>(right.at("losses"))[1].item<double>(), std::log(50), 1e-6);
  for (const auto& [name, value] : std::vector<std::pair<std::string_view, gpu::Argument>>{
           {"logits", floats.t()},
           {"logits", floats.flatten().slice(0, 1)},
           {"logits", floats.cpu()},
           {"targets", floats},
           {"columns", 56L},
           {"vocabulary", 1L << 40},
           {"vocabulary", 50.0}}) {
    gpu::Arguments wrong = right;
    wrong[name] = value;
    EXPECT_THROW(interpreted_kernels()->launch("cross_entropy narrow", 2, wrong), c10::Error)
        << name;
  }
}

}  // namespace
}  // namespace posweep::testing
