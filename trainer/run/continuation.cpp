#include "trainer/run/continuation.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/hdf5_file.h"
#include "trainer/kernels/tensors.h"

namespace posweep {
namespace {

/// For each of the child's parameters, the parent's that it starts from, or null.
ParameterList sources_of(const RunSpec& parent, const RunSpec& child,
                         std::int64_t vocabulary_size) {
  const ParameterList old = Transformer(parent.model_spec(), vocabulary_size).parameters();
  const Transformer model(child.model_spec(), vocabulary_size);
  // Two types of encoding may give one name to different things.
  const bool same_type = parent.encoding.at("type").scalar() == child.encoding.at("type").scalar();
  ParameterList sources;
  for (const auto& slot : model.parameters()) {
    const auto found = std::ranges::find(old, slot->name, &ParameterSlot::name);
    if (found == old.end() || (!same_type && slot->name.starts_with("encoding."))) {
      sources.emplace_back();
      continue;
    }
    const auto& shape = (*found)->shape;
    const bool more_positions =
        slot->role == Role::position_table && shape.size() == 2 && shape[1] == slot->shape.back();
    if (shape != slot->shape && !more_positions) {
      throw InputError(fmt::format("{} has the shape {}, but {} in the run that it continues",
                                   slot->name, slot->shape, shape));
    }
    sources.push_back(*found);
  }
  return sources;
}

}  // namespace

void check_continuation(const RunSpec& parent, const RunSpec& child, std::int64_t vocabulary_size) {
  if (parent.checkpoint.keep == Keep::none) {
    throw InputError("checkpoint.keep is none, which leaves no weights to continue from");
  }
  if (parent.model.layers != child.model.layers || parent.model.heads != child.model.heads) {
    throw InputError("a run must have the layers and heads of the one that it continues");
  }
  sources_of(parent, child, vocabulary_size);
}

std::vector<std::string> load_parent(const RunRequest& request, const Replicas& replicas) try {
  const std::filesystem::path path = RunFolder(request.parent).final_weights_path();
  if (!std::filesystem::exists(path)) {
    throw std::runtime_error(
        fmt::format("the run that it continues has no weights; delete {} to train that anew",
                    request.parent.string()));
  }
  const CheckpointHeader header = read_checkpoint_header(path);
  if (header.run_id != request.spec.parent_id) {
    throw InputError({path.string()}, "this checkpoint is another run's; move it away");
  }
  const ParameterList sources =
      sources_of(read_run_spec(header.config), request.spec, header.vocabulary_size);
  const Hdf5File file(path, Hdf5File::Mode::read);
  std::vector<std::string> fresh;
  for (std::size_t index = 0; index < sources.size(); ++index) {
    const ParameterSlot& slot = *replicas.layout().parameters()[index];
    const ParameterSlot* source = sources[index].get();
    if (source == nullptr || source->size() < slot.size()) {
      fresh.push_back(slot.name);
    }
    if (source != nullptr) {
      const at::Tensor stored = at::empty({source->size()}, at::kFloat);
      file.read("weights/" + slot.name, source->shape, floats(stored));
      const std::int64_t common = std::min(source->size(), slot.size());
      replicas.values()
          .narrow(0, replicas.layout().range_of(index).first, common)
          .copy_(stored.narrow(0, 0, common));
    }
  }
  return fresh;
} catch (const DamagedFile& error) {
  throw std::runtime_error(fmt::format("{}; delete {} to train the run that it continues anew",
                                       error.what(), request.parent.string()));
}

}  // namespace posweep
