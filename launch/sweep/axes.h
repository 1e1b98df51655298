#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "datasets/source.h"
#include "encodings/table.h"
#include "support/config.h"

namespace posweep {

/// One entry of `datasets`, `seq_lens`, `sizes` or `encodings`.
struct AxisEntry {
  std::string name;
  Location where;
  Config overrides = Config::map();
  Config preset = Config::map();  // a size's: overrides that rank below the top level
  Config value;                   // a length, or an encoding without its name and overrides
  std::shared_ptr<const DatasetSource> source;
};

/// A value as a list of at least one item.
std::vector<Config> filled_list(const Config& value, const std::string& name);

std::vector<AxisEntry> read_datasets(const Config& axis, const std::filesystem::path& base);
std::vector<AxisEntry> read_lengths(const Config& axis);
/// `top` is the file's own overrides, whose `model` may give a size its shape.
std::vector<AxisEntry> read_sizes(const Config& axis, const Config& top);
std::vector<AxisEntry> read_encodings(const Config& axis, const EncodingTable& encodings);

}  // namespace posweep
