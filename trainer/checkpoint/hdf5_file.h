#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace posweep {

/// A file's content is not what was written. A file that the system cannot read just now, for
/// want of permission, memory or a network, is not damaged.
class DamagedFile : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The little of HDF5 that checkpoints need, with every result checked. All data and metadata
/// carry checksums, and nothing is locked: a file never changes once it has its name.
/// Failures are std::runtime_error, naming the file and the cause.
class Hdf5File {
 public:
  enum class Mode : std::uint8_t { read, create };

  Hdf5File(std::filesystem::path path, Mode mode);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  /// A writer must call this: only here does a full disk show for certain.
  void close();

  /// Attributes, of the root or of an existing `group`.
  void write_text(const std::string& name, const std::string& text, const std::string& group = "/");
  void write_integer(const std::string& name, std::int64_t value);
  std::string read_text(const std::string& name) const;
  std::int64_t read_integer(const std::string& name) const;

  /// Datasets, by a path whose groups are made as needed.
  void write(const std::string& name, const std::vector<std::int64_t>& shape, const float* values);
  /// Refuses a dataset of another shape.
  void read(const std::string& name, const std::vector<std::int64_t>& shape, float* values) const;

 private:
  class Handle;
  std::int64_t checked(std::int64_t result, const std::string& what) const;
  void check_scalar(std::int64_t attribute, bool of_right_type, const std::string& name) const;
  void write_attribute(const std::string& group, const std::string& name, std::int64_t type,
                       const void* value);

  std::filesystem::path path_;
  Mode mode_;
  std::int64_t file_ = -1;
};

}  // namespace posweep
