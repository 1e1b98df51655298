#pragma once

#include <filesystem>
#include <string>

#include "support/config.h"

namespace posweep {

/// Runs the Python package posweep.interchange, whose `action` is "fetch", "import" or "export", on
/// `input` and returns its reply. It finds and leaves its other files in the folder `scratch`. What
/// it refuses is an InputError.
Config run_converter(const std::string& action, const std::filesystem::path& input,
                     const std::filesystem::path& scratch);

}  // namespace posweep
