#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "datasets/download/source_file.h"
#include "support/errors.h"

// A sweep file names files of a Hub dataset as hf://datasets/OWNER/NAME[@REVISION][/PATTERN].

namespace posweep {

inline bool is_hub_name(std::string_view text) { return text.starts_with("hf://"); }

/// Checks a name, and spells it in full: hf://datasets/OWNER/NAME@REVISION/PATTERN.
std::string full_hub_name(const std::string& written, const Location& where);

/// The files that a full name stands for, sorted by their paths. Folders and patterns match as they
/// do on the disk. The Hub is asked once for a revision's files, and the cache keeps the answer: so
/// all splits and all jobs see one commit, and later commands need no network.
std::vector<SourceFile> hub_files(const std::string& full_name);

}  // namespace posweep
