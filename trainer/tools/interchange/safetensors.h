#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace posweep {

/// Where a tensor lies in a safetensors file.
struct StoredTensor {
  std::filesystem::path file;
  std::string name;
  std::string type;  // such as "F32"
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;

  /// As float32. A type that is not a floating one is an InputError.
  at::Tensor read() const;
};

/// By name. A file that is cut short or malformed is an InputError.
std::map<std::string, StoredTensor> list_safetensors(const std::filesystem::path& file);

/// Stores the tensors as float32. The file appears whole.
void write_safetensors(const std::filesystem::path& file,
                       const std::map<std::string, at::Tensor>& tensors);

}  // namespace posweep
