#pragma once

#include <filesystem>

#include "datasets/corpus.h"
#include "support/config.h"

namespace posweep {

/// The format version of a prepared folder, which docs/formats.md describes.
inline constexpr int kPreparedVersion = 1;

/// The folder in the cache that holds a folder for each prepared corpus.
std::filesystem::path prepared_root();

std::filesystem::path tokens_path(const std::filesystem::path& folder, Split stream);
std::filesystem::path subsets_path(const std::filesystem::path& folder, Split stream);
/// The stream's ListedDocuments, which exist only during preparation.
std::filesystem::path documents_path(const std::filesystem::path& folder, Split stream);

Config text_list(const std::vector<std::string>& texts);

/// Completes a folder that already holds the corpus's streams. `notes` is for people.
void write_manifest(const std::filesystem::path& folder, const Corpus& corpus, const Config& notes);
Config read_manifest(const std::filesystem::path& folder);

/// A newer version, or files that disagree with the manifest, are an InputError.
Corpus open_prepared(const std::filesystem::path& folder);

}  // namespace posweep
