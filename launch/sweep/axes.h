#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/axis.h"
#include "datasets/source.h"
#include "encodings/table.h"
#include "launch/sweep/pretrained.h"
#include "support/config.h"

namespace posweep {

/// One entry of a list that the sweep crosses, such as `sizes` or `encodings`.
struct AxisEntry {
  std::string name;
  Location where;
  Config overrides = Config::map();
  Config preset = Config::map();    // overrides that rank below the top level
  Config settings = Config::map();  // keys of a run that only this axis gives, such as seq_len
  std::shared_ptr<const DatasetSource> source;
  std::string recipe;                    // a built-in one, which also ranks below the top level
  std::optional<std::size_t> continues;  // an earlier entry, whose runs are this one's parents
  Config only;                           // The names of the rivals that a size has; null for all.
  std::shared_ptr<const Pretrained> pretrained;  // that a size comes from
};

/// What an entry's reader may need beside the entry.
struct AxisContext {
  Config top;                  // the file's own overrides
  std::filesystem::path base;  // where relative paths start
  Config defaults;             // the folder's; see defaults.h
};

/// How an axis is written in a sweep file.
struct AxisReader {
  std::optional<Axis> axis;   // empty for the encodings, which are compared along the others
  const char* default_value;  // YAML; null where the key is required, and "" for one nameless entry
  /// Is given each entry without its overrides, and fills in the rest.
  void (*read)(Config& given, const AxisContext& context, AxisEntry& entry);

  std::string column() const { return axis ? axis_name(*axis) : "encoding"; }
  std::string key() const { return column() + "s"; }
};

/// The axes, from the outermost loop over the runs to the innermost (the encodings). The budget
/// axis has no reader, since any entry may give its own list of budgets.
std::span<const AxisReader> axis_readers();

/// A Grid holds the entries of each of axis_readers(). AxisEntries is a grid point: one per axis.
using Grid = std::vector<std::vector<AxisEntry>>;
using AxisEntries = std::vector<const AxisEntry*>;

Grid read_grid(const Config& file, const AxisContext& context);
/// All grid points, in the order of the runs.
std::vector<AxisEntries> points_of(const Grid& grid);

std::vector<AxisEntry> read_datasets(const Config& axis, const AxisContext& context);

/// An entry of `datasets` with those keys of a layer of defaults that apply to it.
Config with_dataset_defaults(Config entry, const Config& defaults);

/// A value as a list of at least one item.
std::vector<Config> filled_list(const Config& value, const std::string& name);

}  // namespace posweep
