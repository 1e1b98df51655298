#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace posweep {

/// Bytes that are read once, from first to last.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  /// Returns 0 only at the end.
  virtual std::size_t read(char* data, std::size_t capacity) = 0;
};

/// A file that cannot be opened is an InputError.
std::unique_ptr<ByteSource> open_file(const std::filesystem::path& path);

/// A ByteSource with a buffer, so that readers can look before they take.
class Stream {
 public:
  static constexpr std::size_t kBlock = std::size_t{1} << 18U;

  /// `name` is for messages.
  Stream(std::unique_ptr<ByteSource> source, std::string name)
      : source_(std::move(source)), name_(std::move(name)) {}
  static Stream open(const std::filesystem::path& path) { return {open_file(path), path.string()}; }

  /// At least `size` bytes, unless the stream ends sooner. Valid until the next peek().
  std::string_view peek(std::size_t size = kBlock);
  void skip(std::size_t size) { taken_ += size; }
  /// How many bytes were skipped in all.
  std::int64_t position() const { return dropped_ + static_cast<std::int64_t>(taken_); }

  const std::string& name() const { return name_; }
  /// Throws the InputError "NAME: PROBLEM".
  [[noreturn]] void reject(const std::string& problem) const;

 private:
  std::unique_ptr<ByteSource> source_;
  std::string name_;
  std::string buffer_;
  std::size_t taken_ = 0;
  std::int64_t dropped_ = 0;
  bool ended_ = false;
};

}  // namespace posweep
