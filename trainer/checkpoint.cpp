#include "trainer/checkpoint.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <optional>

#include "support/files.h"
#include "support/yaml.h"
#include "trainer/hdf5_file.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr const char* kFormatName = "posweep checkpoint";

std::string weight_path(const ParameterSlot& slot) { return "weights/" + slot.name; }

std::string state_path(const std::string& state, const ParameterSlot& slot) {
  return "optimizer/" + state + "/" + slot.name;
}

/// The values that a parameter and an optimizer's range have in common, as a part of each.
struct Common {
  Common(const at::Tensor& parameter, Share place, const at::Tensor& state, Share range) {
    const Share both = overlap(place, range);
    if (both.count > 0) {
      in_parameter = parameter.flatten().narrow(0, both.first - place.first, both.count);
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
  if (const std::int64_t version = file.read_integer("format_version");
      version > kCheckpointFormat) {
    throw InputError(
        {path.string()},
        fmt::format("this checkpoint has format version {}, and this posweep reads up to "
                    "version {}; upgrade posweep",
                    version, kCheckpointFormat));
  }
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

void load_checkpoint(const fs::path& path, const Replicas& replicas, const Learner* learner) {
  const Hdf5File file(path, Hdf5File::Mode::read);
  const FlatLayout& layout = replicas.layout();
  for (std::size_t index = 0; index < layout.parameters().size(); ++index) {
    const ParameterSlot& slot = *layout.parameters()[index];
    const at::Tensor stored = at::empty(slot.shape, at::kFloat);
    file.read(weight_path(slot), slot.shape, floats(stored));
    layout.view(replicas.values(), index).copy_(stored);
    if (learner == nullptr) {
      continue;
    }
    for (const auto& [name, state] : learner->optimizer().state()) {
      const Common common(stored, layout.place(index), state, learner->optimizer().range());
      if (common.in_state.defined()) {
        file.read(state_path(name, slot), slot.shape, floats(stored));
        common.in_state.copy_(common.in_parameter);
      }
    }
  }
}

void save_checkpoint(const fs::path& path, const CheckpointHeader& header, const Replicas& replicas,
                     const Learner* learner, Team team,
                     const std::function<void()>& before_publishing) {
  std::optional<PendingFile> pending;
  std::optional<Hdf5File> file;
  team.agreement.attempt_on_root([&] {
    file.emplace(pending.emplace(path).temporary_path(), Hdf5File::Mode::create);
    write_header(*file, header);
  });
  const auto write = [&](const std::string& name, const at::Tensor& values) {
    team.agreement.attempt_on_root(
        [&] { file->write(name, values.sizes().vec(), floats(values.cpu())); });
  };
  const FlatLayout& layout = replicas.layout();
  for (std::size_t index = 0; index < layout.parameters().size(); ++index) {
    const ParameterSlot& slot = *layout.parameters()[index];
    write(weight_path(slot), layout.view(replicas.values(), index));
    if (learner == nullptr) {
      continue;
    }
    for (const auto& [name, state] : learner->optimizer().state()) {
      // Each value of a sharded state lies with one rank, so summing with zeros gathers it exactly.
      at::Tensor whole;
      team.agreement.attempt([&] {
        whole = state.new_zeros(slot.shape);
        const Common common(whole, layout.place(index), state, learner->optimizer().range());
        if (common.in_state.defined()) {
          common.in_parameter.copy_(common.in_state);
        }
      });
      if (learner->sharded()) {
        team.agreement.settle();
        team.collectives.start_sum(whole);
        team.collectives.finish_sums();
        team.agreement.attempt([&] { team.collectives.wait(); });
        team.agreement.settle();
      }
      write(state_path(name, slot), whole);
    }
  }
  team.agreement.attempt_on_root([&] {
    file->close();
    if (before_publishing) {
      before_publishing();
    }
    pending->commit();
  });
  team.agreement.settle();
}

}  // namespace posweep
