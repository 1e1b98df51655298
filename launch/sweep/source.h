#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "encodings/python/source.h"
#include "support/config.h"

namespace posweep {

/// All that a sweep is read from, so that it can be stored and read again.
struct SweepSource {
  Config file;
  std::filesystem::path base;  // where the file's relative paths start
  std::string default_name;
  std::vector<std::string> assignments;  // of --set
  std::string text;                      // the file as it was written, where that is known
  PythonFiles python_files;              // that it names, as they were when it was first read
  Config defaults = Config::map();       // its folder's; see defaults.h
  std::filesystem::path stored_in = {};  // the sweep's folder, if the file is the copy in it
};

/// Loads a sweep file. The copy in a sweep's folder keeps its original's base and --set
/// assignments.
SweepSource load_sweep_source(const std::filesystem::path& file,
                              const std::vector<std::string>& assignments);

/// Writes that copy, sweep.yaml, unless the folder has such a file that posweep did not write.
void keep_sweep_source(const SweepSource& source, const std::filesystem::path& folder);

/// A map of format, base, default_name, set and python_files, and the reverse.
Config context_of(const SweepSource& source, const std::filesystem::path& base);
SweepSource with_context(Config file, const Config& context);

}  // namespace posweep
