#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "datasets/entries/corpus_entry.h"
#include "datasets/formats/dataset_layout.h"
#include "datasets/prepare/file_patterns.h"
#include "datasets/prepare/hub_dataset.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr PerSplit<const char*> kFileKeys{{"files", "valid_files", "test_files"}};

bool is_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

/// Returns an absolute pattern, a full hf:// name, or {url, sha256}.
Config resolve_file(const Config& item, const fs::path& base, const std::string& key) {
  if (!item.is_map()) {
    const std::string written = item.as_text(key);
    if (written.empty()) {
      throw InputError(item.where(), key + " has an empty name; give a file, folder or pattern");
    }
    if (is_hub_name(written)) {
      return Config::text(full_hub_name(written, item.where()));
    }
    return is_url(written) ? Config::map({{"url", item}, {"sha256", Config::text("")}})
                           : Config::text(user_path(written, base).string());
  }
  Options options(item, key);
  const bool has_url = is_url(options.text("url", "", "an address to download"));
  const std::string hash = options.text("sha256", "", "the hash that the download must have");
  options.finish();
  if (!has_url) {
    options.reject("url", "must start with https:// or http://");
  }
  if (!hash.empty() && (hash.size() != 64 || lowercase(hash).find_first_not_of(
                                                 "0123456789abcdef") != std::string::npos)) {
    options.reject("sha256", "must be 64 hexadecimal digits, but is " + quote(hash));
  }
  return options.resolved();
}

std::vector<SourceFile> files_of(const Config& item, const CorpusSpec& spec) {
  if (item.is_map()) {
    return {SourceFile::remote(item.at("url").scalar(), lowercase(item.at("sha256").scalar()))};
  }
  const bool at_hub = is_hub_name(item.scalar());
  std::vector<SourceFile> files = at_hub ? hub_files(item.scalar()) : matching_files(item.scalar());
  if (files.empty()) {
    throw InputError(
        item.where(),
        fmt::format("dataset {} has no file at {}{}", quote(spec.name), item.scalar(),
                    at_hub ? "" : "; relative paths start at the sweep file's folder"));
  }
  return files;
}

/// Removes metadata and other splits' files from those that one folder or pattern brings in.
void drop_unrelated_files(std::vector<SourceFile>& files, const Config& item, Split split,
                          const ReadOptions& options) {
  if (item.is_map()) {
    return;
  }
  const auto name_of = [&](const SourceFile& file) {
    return part_below(file.hub_name.empty() ? file.path : fs::path(file.hub_name), item.scalar());
  };
  std::vector<fs::path> names;
  std::ranges::transform(files, std::back_inserter(names), name_of);
  const auto left_out = files_to_leave_out(names, item.scalar(), split == Split::train, options);
  std::erase_if(files, [&](const SourceFile& file) { return left_out.contains(name_of(file)); });
}

/// Is equal for two entries that are the same file.
std::string location_of(const SourceFile& file) {
  return file.url.empty() ? fs::canonical(file.path).string() : file.url;
}

void find_files(const PerSplit<std::vector<Config>>& items, CorpusSpec& spec) {
  // A folder or archive of training files often holds the held-out files too; those stay out.
  std::map<std::string, std::vector<std::string>> held_out;  // patterns of members, by file
  for (const Split split : {Split::valid, Split::test, Split::train}) {
    std::set<std::pair<std::string, std::string>> seen;
    for (const Config& item : items[split]) {
      std::vector<SourceFile> files = files_of(item, spec);
      for (SourceFile& file : files) {
        file.members.for_training = split == Split::train;
        file.may_be_web_page |= spec.reading.format == "text";
        if (split == Split::train) {
          file.members.except = held_out[location_of(file)];
        }
      }
      std::erase_if(files, [](const SourceFile& file) {
        return std::ranges::any_of(file.members.except, &std::string::empty);
      });
      drop_unrelated_files(files, item, split, spec.reading);
      for (SourceFile& file : files) {
        const std::string location = location_of(file);
        if (split != Split::train) {
          held_out[location].push_back(file.members.pattern);
        }
        if (seen.emplace(location, file.members.pattern).second) {
          spec.files[split].push_back(std::move(file));
        }
      }
    }
  }
  if (spec.files[Split::train].empty()) {
    spec.reject(
        "has no files to train on but its valid_files and test_files; give it others, "
        "or hold out a part with valid_fraction");
  }
}

}  // namespace

std::shared_ptr<const DatasetSource> read_own_files(const Config& map, const fs::path& base) {
  CorpusEntry entry(map, base, map.find("vocabulary_size") == nullptr ? "byte" : "none");
  Options& options = entry.options;
  PerSplit<std::vector<Config>> items;
  for (const Split split : kSplits) {
    const std::string key = kFileKeys[split];
    if (const Config* given =
            options.take(key, "files, folders, patterns, addresses or Hub datasets")) {
      for (const Config& item : given->as_list()) {
        items[split].push_back(resolve_file(item, base, "datasets." + key).located(item.where()));
      }
      if (items[split].empty()) {
        options.reject(key, "is empty; give it a file, folder or pattern");
      }
      options.record(key, Config::list(items[split]), {});
    }
  }
  entry.read_holdout();
  if (entry.spec.valid_fraction && !items[Split::valid].empty()) {
    options.reject("valid_fraction", "has no use beside valid_files; remove one");
  }
  ReadOptions& reading = entry.spec.reading;
  reading.format = options.choice("format",
                                  {"auto", "text", "jsonl", "csv", "tsv", "parquet", "arrow",
                                   "uint8", "uint16", "uint32", "uint64", "int32", "int64"},
                                  "of the files");
  reading.records =
      options.choice("records", {"auto", "documents", "wikitext"}, "Parquet's or Arrow's rows");
  reading.text_field = options.text("text_field", reading.text_field, "of a record");
  reading.subset_field = options.text("subset_field", "", "of a record");
  entry.read_excluded_subsets();
  entry.spec.drops_copies = entry.chooses("held_out_copies", "keep", "drop", "in training data");
  reading.check_split_names =
      !entry.chooses("split_names", "auto", "none", "names such as test/ among the files");
  reading.check_padding = !entry.chooses("padding", "auto", "none", "in ready-made tokens");
  auto source = entry.finish([items](CorpusSpec& spec) { find_files(items, spec); });
  if (items[Split::train].empty()) {
    entry.spec.reject("needs files, as in {name: mine, files: corpus/*.txt}");
  }
  return source;
}

}  // namespace posweep
