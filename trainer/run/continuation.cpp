#include "trainer/run/continuation.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "support/text.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/hdf5_file.h"
#include "trainer/kernels/tensors.h"

namespace posweep {
namespace {

/// The name that a parameter of the child has in the parent, or nothing if it is new.
std::string name_in_parent(const std::string& name, const RunSpec& parent, const RunSpec& child) {
  if (!name.starts_with("encoding.")) {
    return name;
  }
  // Two types of encoding may give one name to different things.
  if (child.pretrained.empty()) {
    return parent.encoding.at("type").scalar() == child.encoding.at("type").scalar() ? name : "";
  }
  for (const EncodingPart& ours : parts_of(child.encoding)) {
    if (name.starts_with(ours.prefix)) {
      const auto theirs = counterpart(ours, parent.encoding);
      return theirs ? theirs->prefix + name.substr(ours.prefix.size()) : "";
    }
  }
  return "";
}

/// For each of the child's parameters, the parent's that it starts from, or null.
ParameterList sources_of(const RunSpec& parent, std::int64_t parent_vocabulary,
                         const RunSpec& child, std::int64_t vocabulary_size) {
  const ParameterList old = Transformer(parent.model_spec(), parent_vocabulary).parameters();
  const Transformer model(child.model_spec(), vocabulary_size);
  ParameterList sources;
  for (const auto& slot : model.parameters()) {
    const auto found =
        std::ranges::find(old, name_in_parent(slot->name, parent, child), &ParameterSlot::name);
    sources.push_back(found == old.end() ? nullptr : *found);
    if (found == old.end()) {
      continue;
    }
    // A table may differ in its positions, or leave out padding at the end of the vocabulary.
    const auto& shape = (*found)->shape;
    const bool other_rows = shape.size() == 2 && shape[1] == slot->shape.back() &&
                            (slot->role == Role::position_table ||
                             (slot->shape[0] == vocabulary_size && shape[0] == parent_vocabulary &&
                              vocabulary_size < parent_vocabulary));
    if (shape != slot->shape && !other_rows) {
      throw InputError(
          fmt::format("{} has the shape {}, but {} in {}", slot->name, slot->shape, shape,
                      child.pretrained.empty() ? "the run that it continues" : child.pretrained));
    }
  }
  for (const auto& slot : child.pretrained.empty() ? ParameterList() : old) {
    if (!slot->name.starts_with("encoding.") && std::ranges::count(sources, slot) == 0) {
      throw InputError(fmt::format("{} has the weights {}, which these settings would leave unused",
                                   child.pretrained, slot->name));
    }
  }
  return sources;
}

}  // namespace

std::vector<EncodingPart> parts_of(const Config& encoding) {
  const Config* listed = encoding.find("parts");
  if (listed == nullptr) {
    return {{"encoding.", encoding}};
  }
  std::vector<EncodingPart> parts;
  for (const Config& part : listed->items()) {
    parts.push_back({fmt::format("encoding.parts.{}.", parts.size()), part});
  }
  return parts;
}

std::optional<EncodingPart> counterpart(const EncodingPart& part, const Config& parent_encoding) {
  const auto kind = [](const Config& settings) {
    const Config* source = settings.find("source");
    return lowercase(settings.at("type").scalar()) + (source == nullptr ? "" : source->scalar());
  };
  std::optional<EncodingPart> found;
  for (const EncodingPart& theirs : parts_of(parent_encoding)) {
    if (kind(theirs.settings) == kind(part.settings) && (!found || theirs.prefix == part.prefix)) {
      found = theirs;
    }
  }
  return found;
}

void check_continuation(const RunSpec& parent, std::int64_t parent_vocabulary, const RunSpec& child,
                        std::int64_t vocabulary_size) {
  if (parent.checkpoint.keep == Keep::none && child.pretrained.empty()) {
    throw InputError("checkpoint.keep is none, which leaves no weights to continue from");
  }
  if (parent.model.layers != child.model.layers || parent.model.heads != child.model.heads) {
    throw InputError("a run must have the layers and heads of the one that it continues");
  }
  if (!child.pretrained.empty() && parent.model.score_factor != child.model.score_factor) {
    throw InputError(
        fmt::format("train.parametrization would give attention scores another scale than {} was "
                    "trained with; remove it",
                    child.pretrained));
  }
  sources_of(parent, parent_vocabulary, child, vocabulary_size);
}

std::vector<std::string> load_parent(const RunRequest& request, const Replicas& replicas) try {
  const bool in_sweep = request.spec.pretrained.empty();
  const std::filesystem::path path =
      in_sweep ? RunFolder(request.parent).final_weights_path() : request.parent;
  if (in_sweep && !std::filesystem::exists(path)) {
    throw std::runtime_error(
        fmt::format("the run that it continues has no weights; delete {} to train that anew",
                    request.parent.string()));
  }
  const CheckpointHeader header = read_checkpoint_header(path);
  if (header.run_id != request.spec.parent_id) {
    throw InputError({path.string()}, "this checkpoint is another run's; move it away");
  }
  const ParameterList sources = sources_of(read_run_spec(header.config), header.vocabulary_size,
                                           request.spec, request.dataset.vocabulary_size());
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
      file.read("weights/" + source->name, source->shape, floats(stored));
      const std::int64_t common = std::min(source->size(), slot.size());
      replicas.values()
          .narrow(0, replicas.layout().range_of(index).first, common)
          .copy_(stored.narrow(0, 0, common));
    }
  }
  return fresh;
} catch (const DamagedFile& error) {
  if (!request.spec.pretrained.empty()) {
    throw;
  }
  throw std::runtime_error(fmt::format("{}; delete {} to train the run that it continues anew",
                                       error.what(), request.parent.string()));
}

}  // namespace posweep
