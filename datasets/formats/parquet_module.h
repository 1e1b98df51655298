#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace posweep {

struct ParquetRequest {
  std::string path;
  std::string text_column;
  std::string subset_column;
  bool subset_required = false;
  /// A null is empty. Reading goes on while this returns true.
  std::function<bool(std::string_view text, std::string_view subset)> visit;
  /// Set by the module: what is wrong with the file, if anything.
  std::string problem;
};

}  // namespace posweep

/// The one entry point of libposweep_parquet.so, which is built together with the program.
extern "C" void posweep_read_parquet(posweep::ParquetRequest& request);
