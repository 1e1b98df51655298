#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/config.h"

namespace posweep::gpu {

/// A kernel's argument. An undefined tensor is a null pointer, for one that it does not read.
using Argument = std::variant<at::Tensor, std::int64_t, double>;
/// Arguments by their names in the kernel's signature. Extra names are ignored.
using Arguments = std::map<std::string_view, Argument>;

/// Starts the kernels that this folder's Python files define in Triton.
class Launcher {
 public:
  struct Parameter {
    std::string name;
    std::string type;       // Triton's: "i32", "i64", "fp32", or a pointer such as "*bf16"
    std::int64_t multiple;  // the compiled code assumes that this divides the value or address
  };
  struct Kernel {
    std::string name;
    std::vector<Parameter> parameters;
    Config entry;  // in the index
  };

  /// `index` is the JSON that catalogue.py writes. Compiled code has bf16 where the signatures say
  /// so; the interpreter can take another `narrow_type` there.
  explicit Launcher(std::string_view index, at::ScalarType narrow_type = at::kBFloat16);
  virtual ~Launcher() = default;

  at::ScalarType narrow_type() const { return narrow_type_; }
  const std::map<std::string, Kernel>& all() const { return kernels_; }
  /// A size that the kernel was compiled with, such as that of its tiles.
  std::int64_t constant(const std::string& kernel, std::string_view name) const;

  /// Queues so many programs, after checking each argument against the kernel's signature.
  void launch(const std::string& kernel, std::int64_t programs, const Arguments& arguments) const;

 private:
  /// `arguments` are in the order of the kernel's parameters.
  virtual void start(const Kernel& kernel, std::int64_t programs,
                     const std::vector<Argument>& arguments) const = 0;

  at::ScalarType narrow_type_;
  std::map<std::string, Kernel> kernels_;
};

/// Whether rows of this width start at the multiples that the kernels assume.
constexpr bool is_aligned(std::int64_t width) { return width % 16 == 0; }

}  // namespace posweep::gpu
