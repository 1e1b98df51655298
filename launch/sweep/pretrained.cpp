#include "launch/sweep/pretrained.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "datasets/catalog.h"
#include "datasets/formats/json.h"
#include "datasets/prepare/file_patterns.h"
#include "datasets/prepare/once.h"
#include "datasets/prepare/tokenizer_choice.h"
#include "datasets/tasks/task_source.h"
#include "encodings/python/source.h"
#include "launch/sweep/defaults.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/progress.h"
#include "support/text.h"
#include "trainer/run/continuation.h"
#include "trainer/tools/interchange/interchange.h"
#include "trainer/tools/stored_model.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// The keys of `model` that leave the meaning of trained weights alone.
bool is_free(const std::string& key) {
  return key.ends_with("dropout") || key == "window" || key == "document_mask" || key == "sinks" ||
         key == "canon";
}

fs::path cache_folder_for(const std::string& kind, const std::string& key) {
  return downloads_root() / fmt::format("{}-{}", kind, sha256(key).substr(0, 16));
}

/// A name on the Hub keeps the weights that it first had here, so that jobs need no network.
fs::path imported(const std::string& name, const fs::path& folder) {
  std::set<std::string> files;
  std::error_code absent;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, absent)) {
    if (file.is_regular_file()) {
      files.insert(fmt::format("{} {} {}", fs::canonical(file).string(), file.file_size(),
                               file.last_write_time().time_since_epoch().count()));
    }
  }
  const fs::path out =
      cache_folder_for("model-" + path_component((folder / "").parent_path().filename().string()),
                       absent ? name : join({files.begin(), files.end()}, "\n"));
  produce_once(out, [&](const fs::path& work) {
    say(fmt::format("importing {} into {}", name, out.string()));
    fs::remove_all(work);
    import_model(name, folder, work);
  });
  return out;
}

Pretrained load(const std::string& name, const fs::path& path) {
  // A run's folder has a config.json too.
  const fs::path config = path / "config.json";
  const bool foreign =
      !fs::exists(path) || (fs::exists(config) && load_json(config).find("run_id") == nullptr);
  const StoredModel stored(foreign ? imported(name, path) : path, Config::map());
  const CheckpointHeader& header = stored.header();
  return {.name = name,
          .checkpoint = fs::absolute(stored.path()),
          .spec = read_run_spec(header.config),
          .vocabulary_size = header.vocabulary_size,
          .tokenizer = stored.tokenizer(1),
          .parent = Config::map({{"run_id", Config::text(header.run_id)},
                                 {"from", Config::text(name)},
                                 {"step", Config::integer(header.step)}})};
}

/// Equal vocabularies may still cut a text in other places, as Llama 3's and GPT-2's rules do.
bool same_ids(const Tokenizer& a, const Tokenizer& b) {
  for (std::uint32_t id = 0; id < std::max(a.vocabulary_size(), b.vocabulary_size()); ++id) {
    if (a.token_text(id) != b.token_text(id)) {
      return false;
    }
  }
  constexpr std::string_view kProbe = "It'S 12345 o'clock,  and\n\n\tthe  $9.99 cafe isn't open.\n";
  return a.kind() != "bpe" || a.encode(kProbe) == b.encode(kProbe);
}

/// The value of a dataset's `tokenizer` that gives this one.
std::string name_of(const Tokenizer& tokenizer) {
  if (tokenizer.kind() != "bpe") {
    return tokenizer.kind();
  }
  const fs::path folder = cache_folder_for("tokenizer", tokenizer.saved());
  produce_once(folder, [&](const fs::path& work) {
    write_file(work / "tokenizer.json", tokenizer.saved());
  });
  return folder / "tokenizer.json";
}

bool is_task(const Config& dataset) {
  const Config* type = dataset.find(dataset.find("type") == nullptr ? "name" : "type");
  const BuiltInDataset* built_in =
      type == nullptr ? nullptr : find_built_in_dataset(type->scalar());
  return built_in != nullptr && built_in->read == read_task && dataset.find("files") == nullptr;
}

Config with_tokenizer(const Config& given, const Pretrained& model, const fs::path& base) {
  Config dataset = given.is_map() ? given : Config::map({{"type", given}}).located(given.where());
  if (is_task(dataset)) {
    return given;
  }
  const auto add = [&](const char* key, const Config& value) {
    if (dataset.find(key) == nullptr) {
      dataset.set(key, value.located(given.where()));
    }
  };
  if (const Config* own = dataset.find("tokenizer")) {
    // Preparing may take hours, so refuse now what can be known now.
    if (const auto loaded = TokenizerChoice::find(resolve_tokenizer(*own, base)).load()) {
      model.check_tokenizer(loaded.get());
    }
  }
  add("tokenizer", Config::text(name_of(*model.tokenizer)));
  add("vocabulary_size", Config::integer(model.vocabulary_size));
  if (const auto id = model.tokenizer->end_of_text()) {
    add("end_of_text", Config::integer(*id));
  }
  return dataset;
}

}  // namespace

Config Pretrained::overrides() const {
  Config fixed = Config::map();
  for (const auto& [key, value] : spec.resolved.at("model").entries()) {
    if (!is_free(key)) {
      fixed.set(key, value);
    }
  }
  return Config::map({{"model", fixed}});
}

Config Pretrained::preset() const {
  Config train = Config::map();
  for (const char* key :
       {"parametrization", "base_width", "base_layers", "mup_encodings", "objective"}) {
    train.set(key, spec.resolved.at("train").at(key));
  }
  return Config::map({{"model", spec.resolved.at("model")}, {"train", train}});
}

Config Pretrained::with_own_settings(const Config& encoding) const {
  Config entry = encoding_as_map(encoding);
  if (lowercase(entry.at("type").scalar()) == "hybrid" && entry.find("parts") == nullptr) {
    return spec.encoding.find("parts") == nullptr ? entry : spec.encoding.merged_with(entry);
  }
  std::vector<Config> parts;
  for (EncodingPart& part : parts_of(entry)) {
    part.settings = encoding_as_map(part.settings);
    const auto theirs =
        part.settings.find("type") == nullptr ? std::nullopt : counterpart(part, spec.encoding);
    Config own = theirs ? theirs->settings : Config::map();
    for (const char* key : {"layers", "window", "document_ends", kFingerprintKey}) {
      own.erase(key);
    }
    // Another scaling replaces the model's as a whole.
    for (const char* key : {"factor", "original_length", "eval_only"}) {
      if (part.settings.find("scaling") != nullptr) {
        own.erase(key);
      }
    }
    parts.push_back(own.merged_with(part.settings).located(part.settings.where()));
  }
  if (entry.find("parts") == nullptr) {
    return parts[0];
  }
  entry.set("parts", Config::list(parts).located(entry.where()));
  return entry;
}

void Pretrained::check_tokenizer(const Tokenizer* of_data) const {
  if (tokenizer && (of_data == nullptr || !same_ids(*tokenizer, *of_data))) {
    throw InputError(fmt::format(
        "{} has another tokenizer than the dataset, so the ids would mean something else to it. {}",
        name,
        tokenizer->kind() == "bpe"
            ? "Remove the dataset's tokenizer; models with different ones need a sweep each"
            : "Use the tokenizer and the text that it was trained on"));
  }
}

std::shared_ptr<const Pretrained> open_pretrained(const Config& from, const fs::path& base) {
  static std::mutex mutex;
  static std::map<fs::path, std::shared_ptr<const Pretrained>> known;
  const std::string name = from.as_text("from");
  const fs::path path = user_path(name, base);
  const std::scoped_lock lock(mutex);
  try {
    if (!known.contains(path)) {
      known.emplace(path, std::make_shared<Pretrained>(load(name, path)));
    }
  } catch (const InputError& error) {
    throw InputError(from.where(), error.what());
  }
  return known.at(path);
}

Config with_pretrained_tokenizer(Config file, const fs::path& base) {
  const Config* sizes = file.find("sizes");
  // A family pads its vocabularies differently. The shortest has every token that exists.
  std::shared_ptr<const Pretrained> shortest;
  for (const Config& size : sizes == nullptr ? std::vector<Config>() : sizes->as_list()) {
    const auto model =
        size.find("from") == nullptr ? nullptr : open_pretrained(size.at("from"), base);
    if (model && model->tokenizer) {
      model->check_tokenizer((shortest ? shortest : model)->tokenizer.get());
      shortest = shortest && shortest->vocabulary_size <= model->vocabulary_size ? shortest : model;
    }
  }
  if (const Config* given = file.find("datasets");
      shortest && given != nullptr && !given->is_null()) {
    std::vector<Config> datasets = given->as_list();
    for (Config& dataset : datasets) {
      dataset = with_tokenizer(dataset, *shortest, base);
    }
    file.set("datasets", Config::list(datasets).located(given->where()));
  }
  return file;
}

}  // namespace posweep
