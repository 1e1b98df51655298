#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "datasets/tokenizer.h"

namespace posweep {

/// Writes tokenizer.txt beside a run's checkpoints, so that they can be used without their data:
/// the line "posweep-tokenizer VERSION RUN_ID KIND SHA256", then Tokenizer::saved(). Writes
/// nothing for a null tokenizer. Version 2 adds the id of a named end-of-text token to the line,
/// and to the end of what is hashed. A tokenizer without one is written as version 1.
void store_tokenizer(const std::filesystem::path& folder, const std::string& run_id,
                     const Tokenizer* tokenizer);

/// Null where the folder has none for this run. A damaged or newer file is an InputError.
std::shared_ptr<const Tokenizer> stored_tokenizer(const std::filesystem::path& folder,
                                                  const std::string& run_id);

}  // namespace posweep
