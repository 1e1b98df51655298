#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace posweep {

/// A fused operation and the traits that select its code, such as "own attention, width 64, bias"
/// ("own" is the Triton kernel). The same text names the case in logs and in the `trial` command.
class KernelCase {
 public:
  explicit KernelCase(std::string text) : text_(std::move(text)) {}

  KernelCase& with(std::string_view trait, bool present = true);
  KernelCase& with_size(std::string_view name, std::int64_t size);

  const std::string& text() const { return text_; }
  std::string_view operation() const { return std::string_view(text_).substr(0, text_.find(',')); }
  bool has(std::string_view trait) const;
  /// The number that with_size() stored under `name`. Throws an InputError if there is none.
  std::int64_t size(std::string_view name) const;

 private:
  std::string text_;
};

}  // namespace posweep
