#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "datasets/formats/compression.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// The folder in the cache that holds a folder for each download.
std::filesystem::path downloads_root();

/// The address of the Hugging Face Hub, or $HF_ENDPOINT if that is set. It ends in a slash.
std::string hub_endpoint();

/// A file on the disk, or one to download.
struct SourceFile {
  std::filesystem::path path;  // for a download, only its name
  MemberFilter members;
  std::string url;
  std::string identity;             // names a download in the cache, whichever mirror serves it
  std::int64_t bytes = 0;           // of a download: an estimate, or 0
  std::vector<std::string> sha256;  // the file has one of these, if any are given
  bool may_be_web_page = false;     // if not, a server that sends one is an InputError
  std::string hub_name;             // for a file that an hf:// name brought in, its own such name

  static SourceFile local(const std::filesystem::path& path);
  /// $HF_ENDPOINT, if set, stands in for the Hugging Face Hub.
  static SourceFile remote(const std::string& url, const std::string& sha256);
  /// A built-in file, which $POSWEEP_MIRROR, if set, serves as `mirror_path`.
  static SourceFile built_in(const std::string& url, const std::string& mirror_path,
                             std::int64_t bytes, const std::string& sha256);

  /// The file itself, or its finished download.
  std::optional<std::filesystem::path> on_disk() const;
  /// Downloads the file into the cache if need be. A download with a wrong hash is an InputError.
  std::filesystem::path fetch() const;
  /// Reads a download as it arrives and stores nothing. The hash is checked if the end is reached.
  std::unique_ptr<ByteSource> stream() const;
  void remove_download() const;
  /// Checks a local file. Downloads are checked as they arrive.
  void check_hash() const;
};

}  // namespace posweep
