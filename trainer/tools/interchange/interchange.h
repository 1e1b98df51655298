#pragma once

#include <filesystem>
#include <string>

// Both write to `out`, a folder that is new or empty, and return a line that says what they made.

namespace posweep {

/// Makes a checkpoint of the folder of `transformers` at `path` or, if there is none, of the model
/// with this `name` on the Hub.
std::string import_model(const std::string& name, const std::filesystem::path& path,
                         const std::filesystem::path& out);

/// Writes a checkpoint's weights as model.safetensors, with a config.json: that of a class of
/// `transformers` that holds the model, or else with our names and the code that runs them.
std::string export_model(const std::filesystem::path& checkpoint, const std::filesystem::path& out,
                         bool own_names = false);

}  // namespace posweep
