#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "encodings/table.h"

// An encoding in Python carries its source in its settings: {type: python, file, class, source}.

namespace posweep {

/// The type `python`. find_encoding() finds it, but encoding_types() omits it, since it needs a
/// file.
const EncodingType& python_encoding();

/// The text of each file, by its name as it was written.
using PythonFiles = std::map<std::string, std::string>;

/// Fills in `source` for each Python entry in `encoding`, from `files` or else from the disk. Marks
/// that source as trusted to run, since the user named it.
Config with_python_sources(Config encoding, const std::filesystem::path& base, PythonFiles& files);
/// The Python files that a resolved encoding contains.
PythonFiles python_sources(const Config& encoding);

/// Allows any source to run, such as one that came with a checkpoint.
void trust_stored_code();
bool may_run(const std::string& source);

class UntrustedCode : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace posweep
