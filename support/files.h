#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace posweep {

/// Failures here are std::system_error, naming the file and the system's cause.
std::string read_file(const std::filesystem::path& path);

/// A file that appears whole or not at all: write to temporary_path(), close it, then commit().
/// Without a commit, the temporary file is removed.
class PendingFile {
 public:
  explicit PendingFile(std::filesystem::path destination);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// Beside the destination, unique among hosts and processes, and ending in kPendingSuffix.
  const std::filesystem::path& temporary_path() const { return temporary_; }
  /// Syncs the file, renames it and syncs its folder.
  void commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
};

inline constexpr std::string_view kPendingSuffix = ".pending";

/// A new folder that is removed with this object.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Writes through a PendingFile.
void write_file(const std::filesystem::path& path, std::string_view content);

/// Creates the file if need be. Not synced: see sync_to_disk.
void append_to_file(const std::filesystem::path& path, std::string_view content);

/// For a file or a folder.
void sync_to_disk(const std::filesystem::path& path);

/// Removes what killed writers left in a folder that the caller alone writes to.
void remove_pending_files(const std::filesystem::path& folder);

/// A user's name as one short, harmless path component. Different names may give the same one.
std::string path_component(std::string_view name);

/// Where prepared data goes: $POSWEEP_CACHE, else posweep/data in the user's cache folder.
std::filesystem::path cache_folder();

std::string host_name();

}  // namespace posweep
