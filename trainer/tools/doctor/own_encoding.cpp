#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <cmath>

#include "support/text.h"
#include "trainer/model/flat_layout.h"
#include "trainer/model/transformer.h"
#include "trainer/tools/benchmark.h"
#include "trainer/tools/doctor/doctor.h"

namespace posweep {
namespace {

constexpr std::int64_t kLength = 48;

/// A small model on plain code in float64, with its weights moved off their first values, since
/// zeros hide faults.
class Patient {
 public:
  Patient(const DoctorContext& doctor, const Config& encoding)
      : spec_(read_run_spec(
            doctor.settings("{seq_len: 48, model: {layers: 2, width: 32, heads: 2, init: pytorch}}")
                .merged_with(Config::map({{"encoding", encoding}})))),
        model_(spec_.model_spec(), kTrialVocabulary),
        layout_(model_.parameters()),
        values_(at::zeros({layout_.size()}, at::kDouble)),
        gradients_(at::zeros({layout_.size()}, at::kDouble)) {
    const auto data = random_tokens(kTrialVocabulary, 8 * kLength);
    check_runnable(spec_, *data);
    batch_ = data->training_batch(1, kLength, 0, 2);
    layout_.initialise(values_, 1);
    values_.add_(noise("weights", layout_.size()), 0.02);
    layout_.bind(model_.parameters(), values_, gradients_);
    const c10::NoGradGuard no_graph;
    model_.encoding().constrain();
  }

  Finding causality() const {
    const at::Tensor before = states(batch_);
    for (const std::int64_t from : {std::int64_t{1}, kLength / 2, kLength - 1}) {
      Batch changed = batch_;
      for (std::int64_t offset = from; offset < 2 * kLength; ++offset) {
        changed.inputs[offset] = (changed.inputs[offset] + 1) % kTrialVocabulary;
      }
      const double error =
          states(changed).sub(before)[0].narrow(0, 0, from).abs().max().item<double>();
      if (!(error < 1e-9)) {
        return {.passed = false,
                .detail = fmt::format("tokens from position {} on, or those of another row, change "
                                      "what earlier ones get, by {:.1e}",
                                      from, error)};
      }
    }
    return {.detail = "no position sees a later token or another row"};
  }

  Finding determinism() const {
    const at::Tensor first = at::zeros({layout_.size()});
    const at::Tensor again = at::zeros({layout_.size()});
    layout_.initialise(first, 1);
    layout_.initialise(again, 2);
    layout_.initialise(again, 1);
    if (!first.equal(again)) {
      return {.passed = false, .detail = "one seed gives different first values"};
    }
    const bool same = states(batch_).equal(states(batch_));
    return {.passed = same,
            .detail = same ? "a seed gives the same first values and outputs"
                           : "two passes differ, or are not finite"};
  }

  /// Checks each encoding parameter's gradient against central differences, along a random
  /// direction.
  Finding gradients() const {
    constexpr double kStep = 1e-5;
    gradients_.zero_();
    objective().backward();
    std::vector<std::string> faults;
    int count = 0;
    for (std::size_t index = 0; index < layout_.parameters().size(); ++index) {
      const ParameterSlot& slot = *layout_.parameters()[index];
      if (!slot.name.starts_with("encoding.")) {
        continue;
      }
      ++count;
      const at::Tensor direction = noise(slot.name, slot.size()).view(slot.shape);
      const at::Tensor gradient = layout_.view(gradients_, index);
      const auto moved = [&](double by) {
        layout_.view(values_, index).add_(direction, by * kStep);
        return objective().item<double>();
      };
      const double above = moved(1);
      const double slope = (above - moved(-2)) / (2 * kStep);
      moved(1);
      const double error = std::abs(slope - gradient.mul(direction).sum().item<double>());
      if (!(error <= 0.02 * (std::abs(slope) + gradient.norm().item<double>()) + 1e-7)) {
        faults.push_back(slot.name + " has a gradient that is not the slope of the output");
      } else if (!gradient.any().item<bool>()) {
        faults.push_back(slot.name + " gets no gradient");
      }
    }
    return {.passed = faults.empty(),
            .detail = faults.empty()
                          ? fmt::format("parameters that agree with finite differences: {}", count)
                          : join(faults, "; ")};
  }

 private:
  static at::Tensor noise(const std::string& name, std::int64_t size) {
    at::Tensor drawn = at::empty({size}, at::kDouble);
    for (std::int64_t i = 0; i < size; ++i) {
      drawn.data_ptr<double>()[i] = RandomKey().with(name).normal(i);
    }
    return drawn;
  }

  at::Tensor states(const Batch& batch) const {
    return model_.hidden(DeviceBatch(batch, at::kCPU, RandomKey(1), /*training=*/true));
  }

  at::Tensor objective() const {
    const at::Tensor all = states(batch_).flatten();
    return all.dot(noise("objective", all.numel()));
  }

  RunSpec spec_;
  Transformer model_;
  FlatLayout layout_;
  at::Tensor values_;
  at::Tensor gradients_;
  Batch batch_;
};

}  // namespace

void check_own_encoding(const DoctorContext& doctor, const std::string& name,
                        const Config& encoding) {
  std::optional<Patient> patient;
  doctor.attempt(name + ", hooks", [&] {
    patient.emplace(doctor, encoding);
    return Finding{.detail = "they run, and give the right shapes"};
  });
  if (!patient) {
    return;
  }
  doctor.attempt(name + ", causality", [&] { return patient->causality(); });
  doctor.attempt(name + ", determinism", [&] { return patient->determinism(); });
  doctor.attempt(name + ", gradients", [&] { return patient->gradients(); });
  doctor.attempt(name + ", kernels",
                 [&] { return compare_with_plain(doctor, Config::map({{"encoding", encoding}})); });
}

}  // namespace posweep
