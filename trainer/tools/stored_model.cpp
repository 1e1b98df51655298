#include "trainer/tools/stored_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "datasets/source.h"
#include "encodings/python/source.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/checkpoint/hdf5_file.h"
#include "trainer/checkpoint/stored_tokenizer.h"
#include "trainer/run/run_cost.h"
#include "trainer/run/run_folder.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::array kChangeableTrainKeys = {"precision", "kernels", "micro_batch"};

fs::path find_checkpoint(const fs::path& path) {
  if (!fs::exists(path)) {
    throw InputError({path.string()}, "there is no such checkpoint or run folder");
  }
  if (!fs::is_directory(path)) {
    return path;
  }
  const RunFolder folder(path);
  if (fs::exists(folder.final_weights_path())) {
    return folder.final_weights_path();
  }
  if (const std::vector<fs::path> newest_first = folder.checkpoints(); !newest_first.empty()) {
    return newest_first.front();
  }
  const char* hint = "the run has saved none yet, was pruned, or has checkpoint.keep: none";
  if (fs::exists(path / "runs")) {
    hint = "it is a whole sweep's, so name one run's folder below runs/";
  } else if (fs::exists(path / "model.safetensors")) {
    hint = "make one of it with `posweep import`";
  }
  throw InputError({path.string()}, fmt::format("this folder holds no checkpoint; {}", hint));
}

/// An encoding's evaluation-only options may be edited after training. The checkpoint never
/// changes, but the run's config.json has those that the sweep's tables name.
CheckpointHeader with_current_encoding(CheckpointHeader header, const fs::path& config_file) {
  const Config current = fs::exists(config_file) ? load_yaml(config_file) : Config();
  if (const Config* id = current.find("run_id"); id != nullptr && id->scalar() == header.run_id) {
    const Config& encoding = current.at("settings").at("encoding");
    if (python_sources(encoding) == python_sources(header.config.at("encoding"))) {
      header.config.set("encoding", encoding);
    }
  }
  return header;
}

CheckpointHeader read_header(const fs::path& path) {
  try {
    return with_current_encoding(read_checkpoint_header(path), path.parent_path() / "config.json");
  } catch (const DamagedFile& error) {
    throw InputError(fmt::format("{}; is it a whole .h5 checkpoint of posweep's?", error.what()));
  }
}

RunSpec read_trained_spec(const CheckpointHeader& header, const fs::path& path) {
  check_readable_copies(header.config, path.parent_path());
  require_trust(header.config);
  try {
    RunSpec spec = read_run_spec(header.config);
    const auto hides_ends = [](const Config& settings) {
      return settings.canonical().find(R"("document_ends":)") != std::string::npos;
    };
    if (hides_ends(spec.resolved) && !hides_ends(header.config)) {
      throw InputError("this run's encoding saw where documents would end; train it anew");
    }
    return spec;
  } catch (const InputError& error) {
    if (!python_sources(header.config).empty()) {  // Its own message names the cause.
      throw;
    }
    throw InputError(fmt::format(
        "{}. Another build of posweep wrote this run, such as a newer one or one with encodings of "
        "its own; use that program",
        error.what()));
  }
}

void reject_fixed_settings(const Config& changes) {
  const auto reject = [](const std::string& key, const Config& value) {
    throw InputError(
        value.where(),
        fmt::format("{} cannot be changed on trained weights; these can: encoding.*, "
                    "eval.*, device, train.precision, train.kernels, train.micro_batch",
                    key));
  };
  for (const auto& [name, section] : changes.entries()) {
    if (name == "encoding" || name == "eval" || name == "device") {
      continue;
    }
    if (!section.is_map()) {
      reject(name, section);
    }
    for (const auto& [key, value] : section.entries()) {
      if (name != "train" || std::ranges::count(kChangeableTrainKeys, key) == 0) {
        reject(fmt::format("{}.{}", name, key), value);
      }
    }
  }
}

Config changed(Config settings, const Config& changes) {
  reject_fixed_settings(changes);
  Config eval = Config::map();
  for (const char* key : {"stride", "max_tokens"}) {
    if (const Config* value = settings.at("eval").find(key)) {
      eval.set(key, *value);
    }
  }
  settings.set("eval", eval);
  // Drop the device and the micro-batch, which were chosen for the training machine.
  settings.erase("device");
  Config train = settings.at("train");
  train.erase("micro_batch");
  settings.set("train", train);
  Config trained = settings.at("encoding");
  trained.erase(kFingerprintKey);  // It holds for the options of training alone.
  settings.set("encoding", trained);
  const Config* encoding = changes.find("encoding");
  if (const Config* type = encoding == nullptr ? nullptr : encoding->find("type");
      type != nullptr && type->scalar() != settings.at("encoding").at("type").scalar()) {
    settings.erase("encoding");
  }
  return settings.merged_with(changes);
}

std::string encoding_parameters(const RunSpec& spec, std::int64_t vocabulary_size) {
  const Transformer model(spec.model_spec(), vocabulary_size);
  std::vector<std::string> found;
  for (const auto& slot : model.parameters()) {
    if (slot->name.starts_with("encoding.")) {
      found.push_back(slot->name);
      for (const std::int64_t size : slot->shape) {
        found.back() += fmt::format("[{}]", size);
      }
    }
  }
  return found.empty() ? "none" : join(found, ", ");
}

}  // namespace

StoredModel::StoredModel(const fs::path& path, const Config& changes)
    : path_(find_checkpoint(path)),
      header_(read_header(path_)),
      trained_(read_trained_spec(header_, path_)),
      spec_(read_run_spec(changed(header_.config, changes))) {
  const std::string stored = encoding_parameters(trained_, header_.vocabulary_size);
  const std::string wanted = encoding_parameters(spec_, header_.vocabulary_size);
  if (stored != wanted) {
    throw InputError(
        changes.at("encoding").where(),
        fmt::format("this changes the encoding's learned parameters from {} to {}; only options "
                    "that keep them can be applied to trained weights",
                    stored, wanted));
  }
}

std::string StoredModel::changed_settings() const {
  std::string text;
  const auto compare = [&](const char* section, const std::string& key) {
    const Config& now = spec_.resolved.at(section).at(key);
    const Config* before = trained_.resolved.at(section).find(key);
    if (before == nullptr || before->canonical() != now.canonical()) {
      text +=
          fmt::format(" {}.{}={}", section, key, now.is_scalar() ? now.scalar() : now.canonical());
    }
  };
  for (const auto& entry : spec_.resolved.at("encoding").entries()) {
    if (entry.key != kFingerprintKey) {
      compare("encoding", entry.key);
    }
  }
  compare("train", "precision");
  return text;
}

bool StoredModel::was_trained_on(const Dataset& dataset) const {
  return run_id(trained_, dataset.fingerprint()) == header_.run_id;
}

std::shared_ptr<const Tokenizer> StoredModel::stored_tokenizer() const {
  return posweep::stored_tokenizer(path_.parent_path(), header_.run_id);
}

std::shared_ptr<const Tokenizer> StoredModel::tokenizer(int threads) const {
  if (auto stored = stored_tokenizer(); stored || header_.dataset.is_null()) {
    return stored;
  }
  try {
    const auto dataset = read_dataset_source(header_.dataset, {})->prepare(spec_.seq_len, threads);
    if (dataset->tokenizer() && !was_trained_on(*dataset)) {
      throw InputError("it has changed since");
    }
    return dataset->tokenizer();
  } catch (const InputError& error) {
    throw InputError({path_.string()},
                     fmt::format("the run's tokenizer.txt is not beside this checkpoint, and the "
                                 "dataset that it was trained on cannot stand in: {}",
                                 error.what()));
  }
}

Replicas StoredModel::load(const Device& device, int ranks, int threads) const {
  const std::int64_t vocabulary_size = header_.vocabulary_size;
  const std::int64_t params = run_cost(spec_, vocabulary_size).params;
  Replicas replicas(spec_, vocabulary_size,
                    plan_work(spec_, params, vocabulary_size, device, ranks, threads),
                    device.aten());
  try {
    load_checkpoint(path_, replicas);
  } catch (const DamagedFile& error) {
    throw InputError(error.what());
  }
  return replicas;
}

}  // namespace posweep
