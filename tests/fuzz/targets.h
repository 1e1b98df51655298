#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace posweep::fuzz {

struct Target {
  std::string name;
  std::string file_name;             // which may tell the format
  std::vector<std::string> samples;  // that are read without a fault
  std::vector<std::string> words;    // of the format, which mutations insert
  /// Reads `file`, which holds `bytes`. Any exception but an InputError is a find.
  std::function<void(const std::filesystem::path& file, const std::string& bytes)> read;
};

std::vector<Target> all_targets();

}  // namespace posweep::fuzz
