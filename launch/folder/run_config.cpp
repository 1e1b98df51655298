#include "launch/folder/run_config.h"

#include <fmt/format.h>

#include <set>

#include "encodings/python/source.h"
#include "support/files.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace {

constexpr std::int64_t kConfigFormat = 1;

const Config& child(const Config& map, std::string_view key) {
  static const Config absent;
  const Config* value = map.find(key);
  return value == nullptr ? absent : *value;
}

/// The same for a value that was just computed and one that was read back from a file.
std::string spelling(const Config& value) {
  std::string text = value.is_null() ? "" : value.canonical();
  std::erase(text, '"');
  return text;
}

/// A run's identity says whether a key matters, and its settings give the values, defaults too.
struct Side {
  const Config& identity;
  const Config& settings;

  Side below(std::string_view key) const { return {child(identity, key), child(settings, key)}; }
  std::string value() const {
    const std::string text = spelling(settings.is_null() ? identity : settings);
    return text.empty() ? "nothing" : text;
  }
};

void find_changes(const Side& before, const Side& after, const std::string& name,
                  std::vector<std::string>& changes) {
  if (spelling(before.identity) == spelling(after.identity)) {
    return;
  }
  if (!before.identity.is_map() && !after.identity.is_map()) {
    if (name == "encoding.source" || (name == "encoding.parts" && before.value().size() > 200)) {
      changes.push_back(name + " changed");
      return;
    }
    changes.push_back(fmt::format("{} changed from {} to {}", name, before.value(), after.value()));
    return;
  }
  std::set<std::string> keys;
  for (const Config* identity : {&before.identity, &after.identity}) {
    for (const Config::Entry& entry : identity->entries()) {
      keys.insert(entry.key);
    }
  }
  for (const std::string& key : keys) {
    find_changes(before.below(key), after.below(key),
                 name.empty() ? key : fmt::format("{}.{}", name, key), changes);
  }
}

}  // namespace

Config names_of(const ListedRun& run) {
  Config names = Config::map();
  const std::vector<std::string> cells = name_cells(run);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    names.set(name_columns()[i], Config::text(cells[i]));
  }
  return names;
}

Config run_config(const ListedRun& run, const RunSpec& spec, const Config& dataset_entry,
                  const std::string& data_fingerprint) {
  return Config::map({{"format", Config::integer(kConfigFormat)},
                      {"run_id", Config::text(run.id)},
                      {"names", names_of(run)},
                      {"dataset", dataset_entry},
                      {"data_fingerprint", Config::text(data_fingerprint)},
                      {"settings", spec.resolved},
                      {"identity", spec.identity}});
}

void write_run_config(const RunFolder& folder, const Config& config) {
  write_file(folder.path() / "config.json", config.json());
}

Config read_run_config(const RunFolder& folder) {
  try {
    return load_yaml(folder.path() / "config.json");
  } catch (const InputError&) {
    return {};
  }
}

std::map<std::string, std::string> flat_settings(const Config& config) {
  constexpr std::size_t kLongest = 200;
  std::map<std::string, std::string> flat;
  const auto add = [&](const std::string& prefix, const Config& section) {
    for (const auto& [key, value] : section.entries()) {
      if (const std::string text = spelling(value); !value.is_map() && text.size() <= kLongest) {
        flat[prefix + key] = value.is_scalar() ? value.scalar() : text;
      }
    }
  };
  const Config& settings = child(config, "settings");
  add("", settings);
  add("dataset.", child(config, "dataset"));
  for (const std::string section : {"model", "train", "encoding", "parent"}) {
    add(section + ".", child(settings, section));
  }
  flat.erase("seed");
  flat.erase(std::string("encoding.") + kFingerprintKey);
  flat.erase("parent.run_id");
  return flat;
}

std::string describe_change(const Config& old_config, const Config& new_config) {
  std::vector<std::string> changes;
  find_changes({child(old_config, "identity"), child(old_config, "settings")},
               {child(new_config, "identity"), child(new_config, "settings")}, "", changes);
  if (child(old_config, "data_fingerprint").scalar() !=
      child(new_config, "data_fingerprint").scalar()) {
    changes.emplace_back("the dataset's text or tokenizer changed");
  }
  return join(changes, "; ");
}

}  // namespace posweep
