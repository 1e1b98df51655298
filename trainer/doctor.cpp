#include "trainer/doctor.h"

#include <ATen/ops/arange.h>
#include <fmt/format.h>

#include <cmath>

#include "datasets/memory.h"
#include "support/progress.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/device.h"
#include "trainer/learner.h"

namespace posweep {
namespace {

constexpr std::int64_t kVocabulary = 50;

RunSpec probe_spec(const std::string& encoding, const EncodingTable& encodings) {
  // The length is no multiple of a tile, and needs more than one block of queries.
  Config settings = parse_yaml(
      "{seq_len: 530, model: {layers: 1, width: 32, heads: 2, init: pytorch}, train: "
      "{batch_tokens: 530}}",
      "");
  settings.set("encoding", Config::text(encoding));
  return read_run_spec(settings, encodings);
}

/// By parameter.
std::vector<at::Tensor> first_gradients(const RunSpec& spec, const Dataset& dataset,
                                        const EncodingTable& encodings, at::Device device) {
  const auto alone = single_process();
  const auto collectives = host_collectives(*alone);
  Agreement agreement(*alone);
  Replicas replicas(spec, kVocabulary, encodings, {}, device);
  Learner learner(replicas, dataset, 1, {*alone, *collectives, agreement});
  learner.start_afresh();
  learner.compute_gradients(1);
  agreement.settle();
  std::vector<at::Tensor> gradients;
  for (const auto& slot : replicas.model().parameters()) {
    gradients.push_back(slot->tensor.grad().cpu());
  }
  return gradients;
}

Finding compare_with_plain(RunSpec spec, const Dataset& dataset, const EncodingTable& encodings,
                           at::Device device) {
  // The worst parameter's, so that an encoding's small table is not lost among the others. The
  // floor is for those whose gradient cancels to nothing, as that of a bias common to all keys
  // does.
  const auto error_from = [&](const std::vector<at::Tensor>& expected) {
    const std::vector<at::Tensor> found = first_gradients(spec, dataset, encodings, device);
    const auto size = [](const at::Tensor& x) { return x.norm().item<double>(); };
    double worst = 0;
    for (std::size_t i = 0; i < expected.size() && !std::isnan(worst); ++i) {
      const double error =
          size(found[i].sub(expected[i])) / (size(expected[i]) + (1e-4 * size(expected[0])));
      worst = error <= worst ? worst : error;
    }
    return worst;
  };
  RunSpec plain = spec;
  plain.train.fused_kernels = false;
  const auto expected = first_gradients(plain, dataset, encodings, at::kCPU);
  const double exact = error_from(expected);
  spec.train.precision = Precision::bf16;
  const double rounded = error_from(expected);
  return {
      .sound = exact < 1e-4 && rounded < 5e-2,
      .detail = fmt::format("gradients differ from plain CPU code's by {:.0e}, in bf16 by {:.0e}",
                            exact, rounded)};
}

Finding try_a_sum(const Processor& processor, Communicator& world) {
  const auto collectives = processor.connect(world, 30);
  const at::Tensor pattern = at::arange(GradientBuckets::kBucketValues,
                                        at::TensorOptions(processor.device()).dtype(at::kFloat))
                                 .remainder_(7);
  bool right = true;
  double seconds = 0;
  for (int round = 0; round < 2; ++round) {  // the first also sets up connections
    const at::Tensor values = pattern.add(world.rank());
    world.barrier();
    const Stopwatch watch;
    collectives->start_sum(values);
    collectives->finish_sums();
    collectives->wait();
    seconds = watch.seconds();
    right =
        right && values.equal(pattern.mul(world.size()).add(world.size() * (world.size() - 1) / 2));
  }
  return {"collective", right,
          right ? fmt::format("summed 32 MiB through {} in {:.1f} ms", collectives->name(),
                              1000 * seconds)
                : "a sum over the ranks came out wrong"};
}

}  // namespace

std::vector<Finding> examine_device(DeviceChoice choice, const EncodingTable& encodings,
                                    const Resources& resources, Communicator& world) {
  std::vector<Finding> findings;
  std::unique_ptr<Processor> processor;
  Agreement agreement(world);
  try {
    agreement.attempt([&] {
      RunSpec spec;
      spec.device = choice;
      processor = open_processor(spec, resources);
    });
    agreement.settle();
    findings.push_back(
        {"device", true,
         fmt::format("{} ({}), {} for this rank", processor->name(), processor->device().str(),
                     human_bytes(processor->memory_bytes()))});
    if (world.size() > 1) {
      findings.push_back(try_a_sum(*processor, world));
    }
  } catch (const AgreedFailure& failure) {
    return {{"device", false, failure.what()}};
  }

  std::vector<std::uint32_t> tokens(2000);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    tokens[i] = RandomKey().below(kVocabulary, static_cast<std::int64_t>(i));
  }
  const auto dataset = dataset_from_tokens(kVocabulary, tokens, tokens);
  for (const EncodingType& type : encodings.types()) {
    Finding finding;
    try {
      const RunSpec spec = probe_spec(type.name, encodings);
      check_runnable(spec, *dataset);
      finding = compare_with_plain(spec, *dataset, encodings, processor->device());
    } catch (const InputError&) {
      finding.detail = "not tried: it needs options or data of its own";
    } catch (const std::exception& error) {
      finding = {.sound = false, .detail = error.what()};
    }
    finding.subject = "encoding " + type.name;
    findings.push_back(finding);
  }
  return findings;
}

}  // namespace posweep
