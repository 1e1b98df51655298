#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "datasets/dataset.h"
#include "support/config.h"

namespace posweep {

/// What planning needs to know of a dataset before it is prepared.
struct DatasetFacts {
  std::int64_t vocabulary_size = 0;
  std::int64_t train_tokens = 0;
  std::int64_t valid_tokens = 0;
  std::int64_t bytes_to_prepare = 0;  // of disk that prepare() would still take
  /// Dataset::fingerprint(). Where it is known, the figures above are exact; else estimates.
  std::optional<std::string> fingerprint;
};

/// One entry of a sweep's `datasets`: where text comes from and how it becomes tokens.
class DatasetSource {
 public:
  virtual ~DatasetSource() = default;

  virtual std::string name() const = 0;
  /// The entry with defaults filled in and paths made absolute; read_dataset_source reads it back.
  virtual Config resolved() const = 0;

  /// Writes nothing and downloads nothing. Missing files, and a corpus that is already known to be
  /// too short for one window of `length`, are an InputError.
  virtual DatasetFacts inspect(std::int64_t length) const = 0;

  /// Opens the dataset, preparing it in cache_folder() first if nobody has. Any number of
  /// processes may call this at once. Bad or too little text is an InputError and leaves nothing.
  virtual std::shared_ptr<const Dataset> prepare(std::int64_t length, int threads) const = 0;
};

/// `entry` is a built-in name or a map of the dataset's own keys. Relative paths start at `base`.
std::shared_ptr<const DatasetSource> read_dataset_source(const Config& entry,
                                                         const std::filesystem::path& base);

}  // namespace posweep
