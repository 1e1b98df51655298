#pragma once

#include <filesystem>
#include <string>

// Both write to `out`, a folder that is new or empty, and return a line that says what they made.

namespace posweep {

/// Makes a checkpoint of a Hugging Face folder with a GPT-2 or a Llama.
std::string import_model(const std::filesystem::path& folder, const std::filesystem::path& out);

/// Writes a checkpoint's weights as model.safetensors, with a config.json: that of a class of
/// `transformers` that holds the model, or else with our names and the run's settings.
std::string export_model(const std::filesystem::path& checkpoint, const std::filesystem::path& out,
                         bool own_names = false);

}  // namespace posweep
