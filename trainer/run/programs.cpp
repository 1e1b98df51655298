#include "trainer/run/programs.h"

#include <algorithm>

#include "support/hash.h"

namespace posweep {
namespace {

/// At any depth, since an encoding may have others as its parts.
bool is_built_in(const Config& encoding) {
  static const EncodingTable built_in = built_in_encodings();
  const Config* type = encoding.find("type");
  return (type == nullptr || type->scalar() == "python" ||  // whose id has its source

          std::ranges::count(built_in.types(), type->scalar(), &EncodingType::name) > 0) &&
         std::ranges::all_of(encoding.items(), is_built_in) &&
         std::ranges::all_of(encoding.entries(), is_built_in, &Config::Entry::value);
}

}  // namespace

std::string program_of(const RunSpec& spec) {
  if (is_built_in(spec.encoding)) {
    return "";
  }
  // This path leads to the running file even after a new build has replaced it.
  static const std::string hash = sha256_of_file("/proc/self/exe").substr(0, 12);
  return hash;
}

std::string programs_in(const Config& execution) {
  const Config* programs = execution.find("programs");
  return programs == nullptr ? "unknown" : programs->scalar();
}

std::string with_this_program(const std::string& programs, const RunSpec& spec) {
  std::string own = program_of(spec);
  if (own.empty() || programs.empty()) {
    return own;
  }
  return programs.find(own) == std::string::npos ? programs + " " + own : programs;
}

}  // namespace posweep
