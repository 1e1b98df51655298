#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "datasets/download/source_file.h"
#include "datasets/download/transfer.h"
#include "support/errors.h"

namespace posweep {

/// The server no longer has the file of which a part has arrived.
class FileChanged : public InputError {
 public:
  using InputError::InputError;
};

/// A file on a web server, fetched as it is read. A broken transfer is taken up where it stopped,
/// and a busy server is waited for. A lasting failure is a std::runtime_error.
class Download final : public ByteSource {
 public:
  /// `version` is that of the bytes before `first_byte`, which an earlier download stored.
  explicit Download(SourceFile file, std::int64_t first_byte = 0, std::string version = {})
      : file_(std::move(file)), position_(first_byte), version_(std::move(version)) {}

  std::size_t read(char* data, std::size_t capacity) override;

  /// The size of the whole file, once the server has said it; else 0.
  std::int64_t total_bytes() const { return total_; }
  /// Once bytes have arrived: the file's ETag, or else its time and size.
  const std::string& version() const { return version_; }
  /// The SHA-256 that the Hugging Face Hub announces for a large file; else empty.
  const std::string& announced_sha256() const { return announced_; }

 private:
  void read_headers();
  void check_reply();
  void pause_or_give_up();
  [[noreturn]] void throw_changed() const;

  SourceFile file_;
  std::int64_t position_;  // of the next byte that read() gives
  std::string version_;
  std::int64_t total_ = 0;
  std::string announced_;
  double paused_ = 0;      // seconds, since the last new byte
  bool answered_ = false;  // whether the host has ever sent a status

  // These describe the current transfer.
  std::unique_ptr<Transfer> transfer_;
  std::int64_t status_ = 0;
  std::map<std::string, std::string> headers_;  // by their names in lower case
  std::int64_t transfer_position_ = 0;          // in the file, of the next byte that it gives
};

}  // namespace posweep
