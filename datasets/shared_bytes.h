#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace posweep {

/// Read-only bytes, in memory or mapped from a file, that live as long as any copy.
class SharedBytes {
 public:
  static SharedBytes own(std::string bytes);
  static SharedBytes map(const std::filesystem::path& path);

  std::string_view view() const { return view_; }
  /// Takes a mapped file's pages out of this process's resident memory; they stay readable.
  void release_pages() const;

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
  bool mapped_ = false;
};

}  // namespace posweep
