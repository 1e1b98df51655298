#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "datasets/source.h"

namespace posweep {

/// As the length of DatasetSource::prepare: asks only for a dataset that some length can use.
inline constexpr std::int64_t kAnyLength = 1;

struct BuiltInDataset {
  std::string name;
  std::string summary;
  /// Is given a map with a `name`, and with this dataset's name as its `type`.
  std::shared_ptr<const DatasetSource> (*read)(const Config& map,
                                               const std::filesystem::path& base);
};

const std::vector<BuiltInDataset>& built_in_datasets();
/// Ignores case; null for any other name.
const BuiltInDataset* find_built_in_dataset(const std::string& name);

/// A folder in the cache. Any may be deleted while no job is using it.
struct CacheEntry {
  std::filesystem::path folder;
  std::string name;
  std::string state;  // "prepared", "downloaded", "unfinished" or "unreadable"
  std::int64_t bytes = 0;
};

std::vector<CacheEntry> cache_entries();

/// The ids of a whole file, taken as one string. `tokenizer` is as in a sweep file; the vocabulary
/// of char and word comes from the file itself.
std::vector<std::uint32_t> tokenize_file(const Config& tokenizer,
                                         const std::filesystem::path& file);

}  // namespace posweep
