#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace posweep {

/// A fused operation with all that decides which code it runs, such as
/// "own attention, width 64, bias". This text is also how logs name it and a trial is told of it.
class KernelCase {
 public:
  explicit KernelCase(std::string text) : text_(std::move(text)) {}

  KernelCase& with(std::string_view trait, bool present = true);
  KernelCase& with_size(std::string_view name, std::int64_t size);

  const std::string& text() const { return text_; }
  std::string_view operation() const { return std::string_view(text_).substr(0, text_.find(',')); }
  bool has(std::string_view trait) const;
  /// An InputError if it has none.
  std::int64_t size(std::string_view name) const;

 private:
  std::string text_;
};

}  // namespace posweep
