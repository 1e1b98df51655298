#include "trainer/checkpoint/checkpoint.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <optional>

#include "support/files.h"
#include "support/format_version.h"
#include "support/yaml.h"
#include "trainer/checkpoint/hdf5_file.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr const char* kFormatName = "posweep checkpoint";

std::string weight_path(const ParameterSlot& slot) { return "weights/" + slot.name; }

std::string state_path(const std::string& state, const ParameterSlot& slot) {
  return "optimizer/" + state + "/" + slot.name;
}

/// The overlap of a parameter with an optimizer's range of the flat buffer, as a view into each.
struct Common {
  Common(const at::Tensor& parameter, IndexRange of_parameter, const at::Tensor& state,
         IndexRange range) {
    const IndexRange both = overlap(of_parameter, range);
    if (both.count > 0) {
      in_parameter = parameter.flatten().narrow(0, both.first - of_parameter.first, both.count);
      in_state = state.narrow(0, both.first - range.first, both.count);
    }
  }

  at::Tensor in_parameter;  // undefined where there are none
  at::Tensor in_state;
};

void write_header(Hdf5File& file, const CheckpointHeader& header) {
  file.write_text("format", kFormatName);
  file.write_integer("format_version", kCheckpointFormat);
  file.write_integer("step", header.step);
  file.write_integer("vocabulary_size", header.vocabulary_size);
  file.write_text("run_id", header.run_id);
  file.write_text("config", header.config.json());
  file.write_text("dataset", header.dataset.json());
  file.write_text("execution", header.execution.json());
}

}  // namespace

CheckpointHeader read_checkpoint_header(const fs::path& path) {
  const Hdf5File file(path, Hdf5File::Mode::read);
  if (file.read_text("format") != kFormatName) {
    throw std::runtime_error(path.string() + " is not a posweep checkpoint");
  }
  reject_newer_format({path.string()}, file.read_integer("format_version"), kCheckpointFormat);
  const auto settings = [&](const char* name) {
    return parse_yaml(file.read_text(name), path.string());
  };
  return {.step = file.read_integer("step"),
          .vocabulary_size = file.read_integer("vocabulary_size"),
          .run_id = file.read_text("run_id"),
          .config = settings("config"),
          .dataset = settings("dataset"),
          .execution = settings("execution")};
}

void load_checkpoint(const fs::path& path, const Replicas& replicas, const TrainStep* train_step) {
  const Hdf5File file(path, Hdf5File::Mode::read);
  const FlatLayout& layout = replicas.layout();
  for (std::size_t index = 0; index < layout.parameters().size(); ++index) {
    const ParameterSlot& slot = *layout.parameters()[index];
    // A copy of the token table would be a large share of a small model's memory.
    const at::Tensor weights = layout.view(replicas.values(), index);
    const at::Tensor stored =
        weights.is_cpu() && train_step == nullptr ? weights : at::empty(slot.shape, at::kFloat);
    file.read(weight_path(slot), slot.shape, floats(stored));
    weights.copy_(stored);
    if (train_step == nullptr) {
      continue;
    }
    for (const auto& [name, state] : train_step->optimizer().state()) {
      const Common common(stored, layout.range_of(index), state, train_step->optimizer().range());
      if (common.in_state.defined()) {
        file.read(state_path(name, slot), slot.shape, floats(stored));
        common.in_state.copy_(common.in_parameter);
      }
    }
  }
}

void save_checkpoint(const fs::path& path, const CheckpointHeader& header, const Replicas& replicas,
                     const TrainStep* train_step, ProcessGroup group,
                     const std::function<void()>& before_publishing) {
  std::optional<PendingFile> pending;
  std::optional<Hdf5File> file;
  group.failures.attempt_on_root([&] {
    file.emplace(pending.emplace(path).temporary_path(), Hdf5File::Mode::create);
    write_header(*file, header);
  });
  const auto write = [&](const std::string& name, const at::Tensor& values) {
    group.failures.attempt_on_root(
        [&] { file->write(name, values.sizes().vec(), floats(values.cpu())); });
  };
  const FlatLayout& layout = replicas.layout();
  for (std::size_t index = 0; index < layout.parameters().size(); ++index) {
    const ParameterSlot& slot = *layout.parameters()[index];
    write(weight_path(slot), layout.view(replicas.values(), index));
    if (train_step == nullptr) {
      continue;
    }
    for (const auto& [name, state] : train_step->optimizer().state()) {
      // Each value of a sharded state lies with one rank, so summing with zeros gathers it exactly.
      at::Tensor whole;
      group.failures.attempt([&] {
        whole = state.new_zeros(slot.shape);
        const Common common(whole, layout.range_of(index), state, train_step->optimizer().range());
        if (common.in_state.defined()) {
          common.in_parameter.copy_(common.in_state);
        }
      });
      if (train_step->sharded()) {
        group.failures.throw_if_any_failed();
        group.collectives.start_sum(whole);
        group.collectives.finish_sums();
        group.failures.attempt([&] { group.collectives.wait(); });
        group.failures.throw_if_any_failed();
      }
      write(state_path(name, slot), whole);
    }
  }
  group.failures.attempt_on_root([&] {
    file->close();
    if (before_publishing) {
      before_publishing();
    }
    pending->commit();
  });
  group.failures.throw_if_any_failed();
}

}  // namespace posweep
