#pragma once

#include <atomic>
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

/// In a run's settings: numbers that move with whatever the code computes.
inline constexpr const char* kFingerprintKey = "code_fingerprint";

/// Fills in `source` for each Python entry in `encoding`, from `files` or else from the disk. Marks
/// that source as trusted to run, since the user named it. But if the settings are a copy that is
/// `stored_in` a sweep's folder, only files outside that folder are trusted.
Config with_python_sources(Config encoding, const std::filesystem::path& base, PythonFiles& files,
                           const std::filesystem::path& stored_in = {});
/// The Python files that a resolved encoding contains.
PythonFiles python_sources(const Config& encoding);

/// Refuses the encoding of a checkpoint if a copy of its code in `folder`, which people read,
/// differs.
void check_readable_copies(const Config& encoding, const std::filesystem::path& folder);

/// Allows any source to run, such as one that came with a checkpoint.
void trust_stored_code();
/// Refuses any other source in `settings`. The message has them all, so that the user reads what
/// would run.
void require_trust(const Config& settings);

/// The most seconds that a user's code may take to return, where its own limit is not lower.
std::atomic<double>& python_time_limit();

}  // namespace posweep
