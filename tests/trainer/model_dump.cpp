// model_dump OUT.h5 VOCABULARY SETTINGS...
// Trains a model for each SETTINGS, and writes what the PyTorch reference needs to do the same.

#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include "encodings/python/source.h"
#include "support/progress.h"
#include "support/yaml.h"
#include "tests/trainer/rig.h"
#include "trainer/checkpoint/hdf5_file.h"

namespace posweep::testing {
namespace {

void dump(Hdf5File& file, const std::string& group, Rig& rig) {
  const auto write = [&](const std::string& name, const at::Tensor& values) {
    const at::Tensor plain = values.detach().to(at::kCPU, at::kFloat).contiguous();
    file.write(group + "/" + name, plain.sizes().vec(), floats(plain));
  };
  rig.perturb();
  write("logits", rig.logits(rig.batch(1)));
  const std::int64_t window = 3 * rig.spec.seq_len;
  if (window <= rig.replicas.model().encoding().longest_input().value_or(window)) {
    const Batch longer = rig.dataset->training_batch(rig.spec.seed, window, 0, 1);
    write("longer_inputs", at::tensor(longer.inputs, at::kLong).unsqueeze(0));
    write("longer_logits", rig.logits(longer));
  }
  file.write_text("config", rig.spec.resolved.json(), group);

  const std::int64_t targets = rig.train_step.compute_gradients(1).second;
  rig.failures.throw_if_any_failed();
  for (const auto& slot : rig.replicas.model().parameters()) {
    write("weights/" + slot->name, slot->tensor);
    write("gradients/" + slot->name, slot->tensor.grad().div(targets));
  }
  for (const auto member : {&Batch::inputs, &Batch::targets}) {
    std::vector<at::Tensor> by_step;
    for (std::int64_t step = 1; step <= rig.steps; ++step) {
      by_step.push_back(
          at::tensor(rig.batch(step).*member, at::kLong).view({-1, rig.spec.seq_len}));
    }
    write(member == &Batch::inputs ? "inputs" : "targets", at::stack(by_step));
  }
  write("losses", at::tensor(rig.train(), at::kDouble));
}

void dump_all(const std::vector<std::string>& arguments) {
  trust_stored_code();
  Hdf5File file(arguments.at(0), Hdf5File::Mode::create);
  const auto dataset = patterned_tokens(std::stoll(arguments.at(1)));
  for (std::size_t i = 2; i < arguments.size(); ++i) {
    const RunSpec spec = read_run_spec(parse_yaml(arguments[i], "settings"));
    // The masked objective chooses its own targets, from whole text.
    Rig rig(spec, {.dataset = spec.shape().causal ? with_ignored_targets(dataset) : dataset});
    dump(file, std::to_string(i - 2), rig);
  }
  file.close();
}

}  // namespace
}  // namespace posweep::testing

int main(int argc, char** argv) {
  try {
    posweep::testing::dump_all({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    posweep::say(error.what());
    return 1;
  }
}
