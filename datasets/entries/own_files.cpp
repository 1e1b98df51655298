#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "datasets/entries/corpus_entry.h"
#include "datasets/prepare/file_patterns.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr PerSplit<const char*> kFileKeys{{"files", "valid_files", "test_files"}};

bool is_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

/// An absolute pattern, or {url, sha256}.
Config resolve_file(const Config& item, const fs::path& base, const std::string& key) {
  if (!item.is_map()) {
    const std::string written = item.as_text(key);
    if (written.empty()) {
      throw InputError(item.where(), key + " has an empty name; give a file, folder or pattern");
    }
    return is_url(written) ? Config::map({{"url", item}, {"sha256", Config::text("")}})
                           : Config::text(user_path(written, base).string());
  }
  Options options(item, key);
  const bool has_url = is_url(options.text("url", "", "an address to download"));
  const std::string hash = options.text("sha256", "", "the hash that the download must have");
  options.finish();
  if (!has_url) {
    options.refuse("url", "must start with https:// or http://");
  }
  if (!hash.empty() && (hash.size() != 64 || lowercase(hash).find_first_not_of(
                                                 "0123456789abcdef") != std::string::npos)) {
    options.refuse("sha256", "must be 64 hexadecimal digits, but is " + quote(hash));
  }
  return options.resolved();
}

std::vector<SourceFile> files_of(const Config& item, const Recipe& recipe) {
  if (item.is_map()) {
    return {SourceFile::remote(item.at("url").scalar(), lowercase(item.at("sha256").scalar()))};
  }
  std::vector<SourceFile> files = matching_files(item.scalar());
  if (files.empty()) {
    throw InputError(item.where(), fmt::format("dataset {} has no file at {}; relative paths start "
                                               "at the sweep file's folder",
                                               quote(recipe.name), item.scalar()));
  }
  return files;
}

bool is_copy(const SourceFile& a, const SourceFile& b) {
  if (!a.url.empty() || !b.url.empty() || a.bytes == 0 || a.bytes != b.bytes ||
      fs::equivalent(a.path, b.path)) {
    return false;
  }
  std::ifstream first(a.path, std::ios::binary);
  std::ifstream second(b.path, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

void refuse_copies_of_held_out_files(const Recipe& recipe) {
  for (const Split split : {Split::valid, Split::test}) {
    for (const SourceFile& held : recipe.files[split]) {
      for (const SourceFile& file : recipe.files[Split::train]) {
        if (is_copy(file, held)) {
          recipe.refuse(fmt::format(
              "would train on {}, which is a copy of its held-out file {}; leave it out of files",
              file.path.string(), held.path.string()));
        }
      }
    }
  }
}

void find_files(const PerSplit<std::vector<Config>>& items, Recipe& recipe) {
  // A folder or archive of training files often holds the held-out files too; those stay out.
  std::map<std::string, std::vector<std::string>> held_out;  // patterns of members, by file
  for (const Split split : {Split::valid, Split::test, Split::train}) {
    std::set<std::pair<std::string, std::string>> seen;
    for (const Config& item : items[split]) {
      for (SourceFile& file : files_of(item, recipe)) {
        const std::string place = file.url.empty() ? fs::canonical(file.path).string() : file.url;
        if (split == Split::train) {
          file.members.except = held_out[place];
        } else {
          held_out[place].push_back(file.members.pattern);
        }
        if (std::ranges::none_of(file.members.except, &std::string::empty) &&
            seen.emplace(place, file.members.pattern).second) {
          recipe.files[split].push_back(std::move(file));
        }
      }
    }
  }
  if (recipe.files[Split::train].empty()) {
    recipe.refuse(
        "has no files to train on but its valid_files and test_files; give it others, "
        "or hold out a part with valid_fraction");
  }
  refuse_copies_of_held_out_files(recipe);
}

}  // namespace

std::shared_ptr<const DatasetSource> read_own_files(const Config& map, const fs::path& base) {
  CorpusEntry entry(map, base, map.find("vocabulary_size") == nullptr ? "byte" : "none");
  Options& options = entry.options;
  PerSplit<std::vector<Config>> items;
  for (const Split split : kSplits) {
    const std::string key = kFileKeys[split];
    if (const Config* given = options.take(key, "files, folders, patterns or addresses")) {
      for (const Config& item : given->as_list()) {
        items[split].push_back(resolve_file(item, base, "datasets." + key).located(item.where()));
      }
      if (items[split].empty()) {
        options.refuse(key, "is empty; give it a file, folder or pattern");
      }
      options.record(key, Config::list(items[split]), {});
    }
  }
  entry.read_holdout();
  if (entry.recipe.valid_fraction && !items[Split::valid].empty()) {
    options.refuse("valid_fraction", "has no use beside valid_files; remove one");
  }
  ReadOptions& reading = entry.recipe.reading;
  reading.format = options.choice(
      "format", {"auto", "text", "jsonl", "parquet", "uint16", "uint32"}, "of the files");
  reading.records = options.choice("records", {"auto", "documents", "wikitext"}, "Parquet's rows");
  reading.text_field = options.text("text_field", reading.text_field, "of a record");
  reading.subset_field = options.text("subset_field", "", "of a record");
  entry.read_excluded_subsets();
  auto source = entry.finish([items](Recipe& recipe) { find_files(items, recipe); });
  if (items[Split::train].empty()) {
    entry.recipe.refuse("needs files, as in {name: mine, files: corpus/*.txt}");
  }
  return source;
}

}  // namespace posweep
