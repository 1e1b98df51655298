#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "encodings/table.h"

// An encoding in Python carries its source in its settings: {type: python, file, class, source}.

namespace posweep {

/// find_encoding() knows it, but encoding_types() does not: it is no encoding until it has a file.
const EncodingType& python_encoding();

/// The text of each file, by its name as it was written.
using PythonFiles = std::map<std::string, std::string>;

/// Gives each such entry in `encoding` its source, from `files` or else from the disk, and allows
/// that source to run: a user named it.
Config with_python_sources(Config encoding, const std::filesystem::path& base, PythonFiles& files);
/// Those of a resolved encoding.
PythonFiles python_sources(const Config& encoding);

/// Allows any source to run, such as one that came with a checkpoint.
void trust_stored_code();
bool may_run(const std::string& source);

class UntrustedCode : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace posweep
