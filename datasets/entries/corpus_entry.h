#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "datasets/prepare/corpus_spec.h"
#include "datasets/source.h"
#include "support/options.h"

namespace posweep {

/// An entry of `datasets` while it is being read, with the keys that all corpora share.
struct CorpusEntry {
  /// `map` has a `name`.
  CorpusEntry(const Config& map, std::filesystem::path relative_to,
              const std::string& default_tokenizer);

  /// `valid_fraction`, for a corpus that has no validation files.
  void read_holdout();
  std::vector<Config> read_excluded_subsets();
  /// Whether `key` is `other`, and not its default `usual`. Only a key that is given is resolved,
  /// so that entries without it keep their hash.
  bool chooses(const std::string& key, const std::string& usual, const std::string& other,
               const std::string& help);
  /// Refuses unknown keys. `find_files` fills in the files of the splits; `folder` is where GPT-2's
  /// tokenizer may lie.
  std::shared_ptr<const DatasetSource> finish(std::function<void(CorpusSpec&)> find_files,
                                              const std::filesystem::path& folder = {});

  Options options;
  std::filesystem::path base;
  CorpusSpec spec;
  Config tokenizer;  // resolved
};

/// An entry with `files`.
std::shared_ptr<const DatasetSource> read_own_files(const Config& map,
                                                    const std::filesystem::path& base);

/// Entries with a `type`.
std::shared_ptr<const DatasetSource> read_tiny_shakespeare(const Config& map,
                                                           const std::filesystem::path& base);
std::shared_ptr<const DatasetSource> read_wikitext(const Config& map,
                                                   const std::filesystem::path& base);
std::shared_ptr<const DatasetSource> read_pile(const Config& map,
                                               const std::filesystem::path& base);

}  // namespace posweep
