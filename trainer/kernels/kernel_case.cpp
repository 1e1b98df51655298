#include "trainer/kernels/kernel_case.h"

#include <fmt/format.h>

#include <cstdlib>

#include "support/errors.h"
#include "support/text.h"

namespace posweep {

KernelCase& KernelCase::with(std::string_view trait, bool present) {
  if (present) {
    text_.append(", ").append(trait);
  }
  return *this;
}

KernelCase& KernelCase::with_size(std::string_view name, std::int64_t size) {
  return with(fmt::format("{} {}", name, size));
}

bool KernelCase::has(std::string_view trait) const {
  return (text_ + ",").find(fmt::format(", {},", trait)) != std::string::npos;
}

std::int64_t KernelCase::size(std::string_view name) const {
  const std::string label = fmt::format(", {} ", name);
  const std::size_t offset = text_.find(label);
  if (offset == std::string::npos) {
    throw InputError(fmt::format("the case {} lacks its {}", quote(text_), name));
  }
  return std::strtoll(&text_[offset + label.size()], nullptr, 10);
}

}  // namespace posweep
