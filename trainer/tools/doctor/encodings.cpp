#include <fmt/format.h>

#include <cmath>

#include "support/yaml.h"
#include "trainer/device/device.h"
#include "trainer/step/train_step.h"
#include "trainer/tools/benchmark.h"
#include "trainer/tools/doctor/doctor.h"

namespace posweep {
namespace {

using Gradients = std::vector<std::pair<std::string, at::Tensor>>;  // by parameter

Gradients first_gradients(const DoctorContext& doctor, const RunSpec& spec,
                          const Dataset& dataset) {
  const auto device = open_device(spec.device_request(), doctor.resources);
  const auto alone = single_process();
  const auto collectives = host_collectives(*alone);
  FailureSync failures(*alone);
  Replicas replicas(spec, kTrialVocabulary, {.kernels = device->kernels()}, device->aten());
  TrainStep train_step(replicas, dataset, 1, {*alone, *collectives, failures});
  train_step.start_afresh();
  train_step.compute_gradients(1);
  failures.throw_if_any_failed();
  TORCH_CHECK(train_step.captured() || !CapturedPass::suits(replicas), "it fails as a CUDA graph");
  Gradients gradients;
  for (const auto& slot : replicas.model().parameters()) {
    gradients.emplace_back(slot->name, slot->tensor.grad().cpu());
  }
  return gradients;
}

}  // namespace

Finding compare_with_plain(const DoctorContext& doctor, const Config& changes) {
  // The length is no multiple of a tile, and needs more than one block of queries.
  const RunSpec spec = read_run_spec(
      doctor
          .settings("{seq_len: 530, model: {layers: 1, width: 32, heads: 2, init: pytorch}, "
                    "train: {batch_tokens: 530}}")
          .merged_with(changes));
  const auto dataset = random_tokens(kTrialVocabulary, 4 * spec.seq_len);
  check_runnable(spec, *dataset);
  RunSpec plain = spec;
  plain.device = DeviceChoice::cpu;
  plain.train.kernels = KernelChoice::plain;
  const Gradients expected = first_gradients(doctor, plain, *dataset);

  Finding finding{.detail = "gradients differ from plain CPU code's"};
  const auto compare = [&](Precision precision, const char* label, double tolerance) {
    RunSpec tried = spec;
    tried.train.precision = precision;
    const Gradients found = first_gradients(doctor, tried, *dataset);
    const auto size = [](const at::Tensor& x) { return x.norm().item<double>(); };
    // Take the worst relative error of any parameter, so that an encoding's small table is not
    // swamped. The floor covers gradients that cancel to zero, such as that of a key bias.
    double worst = 0;
    std::string name;
    for (std::size_t i = 0; i < expected.size() && !std::isnan(worst); ++i) {
      const double error = size(found[i].second.sub(expected[i].second)) /
                           (size(expected[i].second) + (1e-4 * size(expected[0].second)));
      if (!(error <= worst)) {
        worst = error;
        name = expected[i].first;
      }
    }
    finding.passed = finding.passed && worst < tolerance;
    finding.detail +=
        fmt::format("{} by {:.0e}{}", label, worst, worst < tolerance ? "" : " (" + name + ")");
  };
  compare(Precision::float32, "", 1e-4);
  if (doctor.has_bf16()) {
    compare(Precision::bf16, ", in bf16", 5e-2);
  }
  return finding;
}

void check_encodings(const DoctorContext& doctor) {
  for (const EncodingType& type : encoding_types()) {
    doctor.attempt("encoding " + type.name, [&] {
      try {
        return compare_with_plain(doctor, Config::map({{"encoding", Config::text(type.name)}}));
      } catch (const InputError&) {
        return Finding{.detail = "not tried: it needs options or data of its own"};
      }
    });
  }
}

void check_model_options(const DoctorContext& doctor) {
  const std::string length =
      fmt::format("seq_len: {0}, train: {{batch_tokens: {0}}}", doctor.small ? 1100 : 8192);
  for (const auto& [name, settings] : std::vector<std::pair<std::string, std::string>>{
           {"dropout", "model: {dropout: 0.1, attention_dropout: 0.1, activation_dropout: 0.1}"},
           {"adaptive softmax", "model: {adaptive_cutoffs: [10, 30]}"},
           {"masked objective", "encoding: t5, train: {objective: masked}"},
           {"swiglu, rmsnorm", "model: {activation: swiglu, norm: rmsnorm, bias: false}"},
           {"hybrid, recomputed",
            "encoding: {type: hybrid, parts: [rope, t5]}, train: {recompute: true}"},
           {"grouped, normed, canon", "model: {kv_heads: 1, qk_norm: true, canon: true}"},
           {"window, documents, sinks",
            "encoding: t5, model: {window: 200, document_mask: true, sinks: true}"},
           {"long fox", "encoding: fox, " + length},
           {"long learned alibi", "encoding: {type: alibi, learned: true}, " + length}}) {
    doctor.attempt(
        name, [&] { return compare_with_plain(doctor, parse_yaml("{" + settings + "}", name)); });
  }
}

}  // namespace posweep
