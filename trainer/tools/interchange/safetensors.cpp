#include "trainer/tools/interchange/safetensors.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <array>
#include <bit>
#include <fstream>

#include "datasets/formats/json.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/text.h"

// The format: the header's size in 8 bytes, the header in JSON, then the tensors' bytes.

namespace posweep {
namespace fs = std::filesystem;
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

using SizeBytes = std::array<char, 8>;
constexpr std::int64_t kSizeBytes = sizeof(SizeBytes);

void read_bytes(const fs::path& file, std::int64_t offset, char* into, std::int64_t count) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(offset).read(into, count)) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + file.string());
  }
}

std::vector<std::int64_t> counts(const Config& entry, const char* key) {
  std::vector<std::int64_t> numbers;
  for (const Config& item : entry.at(key).items()) {
    if (numbers.emplace_back(item.as_integer(key)) < 0) {
      throw InputError(item.where(), fmt::format("the header has a negative number in {}", key));
    }
  }
  return numbers;
}

}  // namespace

at::Tensor StoredTensor::read() const {
  static const std::map<std::string, at::ScalarType> kTypes = {
      {"F64", at::kDouble}, {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}};
  const auto known = kTypes.find(type);
  if (known == kTypes.end()) {
    throw InputError({file.string()},
                     fmt::format("{} has the type {}; only F64, F32, F16 and BF16 are read",
                                 quote(name), quote(type)));
  }
  auto needed = static_cast<double>(at::elementSize(known->second));
  for (const std::int64_t size : shape) {
    needed *= static_cast<double>(size);
  }
  if (needed != static_cast<double>(bytes)) {
    throw InputError({file.string()},
                     fmt::format("the file is damaged: {} has {} bytes, and its shape needs {}",
                                 quote(name), bytes, needed));
  }
  if (bytes == 0) {  // its other sizes may then be of any magnitude
    throw InputError({file.string()}, quote(name) + " has no values");
  }
  const at::Tensor values = at::empty(shape, known->second);
  read_bytes(file, offset, static_cast<char*>(values.data_ptr()), bytes);
  return values.to(at::kFloat);
}

std::map<std::string, StoredTensor> list_safetensors(const fs::path& file) {
  const Location where{file.string()};
  if (!fs::is_regular_file(file)) {
    throw InputError(where, "there is no such file");
  }
  const auto file_bytes = static_cast<std::int64_t>(fs::file_size(file));
  SizeBytes size{};
  read_bytes(file, 0, size.data(), std::min(kSizeBytes, file_bytes));
  const auto header_bytes = std::bit_cast<std::int64_t>(size);
  if (header_bytes < 2 || header_bytes > std::min(file_bytes - kSizeBytes, kMaxJsonBytes)) {
    throw InputError(where,
                     "this is no safetensors file, or only its start or a Git LFS pointer to it; "
                     "download it again");
  }
  std::string text(header_bytes, ' ');
  read_bytes(file, kSizeBytes, text.data(), header_bytes);
  Config header = parse_json(std::move(text), where.file);
  header.erase("__metadata__");

  const std::int64_t start = kSizeBytes + header_bytes;
  std::map<std::string, StoredTensor> tensors;
  for (const auto& [name, entry] : header.entries()) {
    const std::vector<std::int64_t> range = counts(entry, "data_offsets");
    if (range.size() != 2 || range[0] > range[1] || range[1] > file_bytes - start) {
      throw InputError(where, fmt::format("the file is cut short or damaged: {} does not lie "
                                          "within it; download it again",
                                          quote(name)));
    }
    tensors[name] = {file,
                     name,
                     entry.at("dtype").as_text("dtype"),
                     counts(entry, "shape"),
                     start + range[0],
                     range[1] - range[0]};
  }
  return tensors;
}

void write_safetensors(const fs::path& file, const std::map<std::string, at::Tensor>& tensors) {
  Config header = Config::map({{"__metadata__", Config::map({{"format", Config::text("pt")}})}});
  std::int64_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    std::vector<Config> shape;
    for (const std::int64_t size : tensor.sizes()) {
      shape.push_back(Config::integer(size));
    }
    const std::int64_t start = end;
    end += tensor.numel() * std::int64_t{sizeof(float)};
    header.set(name, Config::map({{"dtype", Config::text("F32")},
                                  {"shape", Config::list(shape)},
                                  {"data_offsets",
                                   Config::list({Config::integer(start), Config::integer(end)})}}));
  }
  std::string text = header.canonical();
  text.resize(round_up(std::ssize(text), kSizeBytes), ' ');  // aligns the values
  const auto size = std::bit_cast<SizeBytes>(std::int64_t{std::ssize(text)});

  PendingFile pending(file);
  append_to_file(pending.temporary_path(), std::string(size.begin(), size.end()) + text);
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor values = tensor.to(at::kCPU, at::kFloat).contiguous();
    append_to_file(pending.temporary_path(),
                   {static_cast<const char*>(values.const_data_ptr()), values.nbytes()});
  }
  pending.commit();
}

}  // namespace posweep
