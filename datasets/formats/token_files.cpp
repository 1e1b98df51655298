#include "datasets/formats/token_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

namespace posweep {
namespace fs = std::filesystem;
namespace {

using namespace std::string_view_literals;

struct Layout {
  std::size_t width = 2;
  bool is_signed = false;
  std::optional<std::int64_t> count;  // where a header or an index gives it
};

std::int64_t integer_at(std::string_view bytes, std::size_t place, std::size_t width,
                        bool is_signed = false) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data() + place, width);
  const std::size_t spare = 64 - (8 * width);
  return is_signed ? static_cast<std::int64_t>(value << spare) >> spare
                   : static_cast<std::int64_t>(value);
}

/// 256 int32: a magic number, a version and the count of tokens.
std::optional<Layout> take_llmc_header(Stream& stream) {
  constexpr std::size_t kHeader = 1024;
  constexpr std::int64_t kGpt2Magic = 20240520;
  constexpr std::int64_t kLlama3Magic = 20240801;
  const std::string_view head = stream.peek(kHeader);
  const std::int64_t magic = head.size() < 4 ? 0 : integer_at(head, 0, 4);
  if (magic != kGpt2Magic && magic != kLlama3Magic) {
    return std::nullopt;
  }
  if (head.size() < kHeader) {
    stream.refuse("the llm.c header is truncated");
  }
  if (const auto version = integer_at(head, 4, 4); version != (magic == kGpt2Magic ? 1 : 7)) {
    stream.refuse(fmt::format("version {} of llm.c's format is not supported", version));
  }
  stream.skip(kHeader);
  return Layout{.width = magic == kGpt2Magic ? 2U : 4U, .count = integer_at(head, 8, 4)};
}

/// The magic, a uint64 version, a type code, uint64 counts of sequences and documents, then an
/// int32 length for each sequence.
Layout read_megatron_index(const fs::path& path) {
  constexpr std::size_t kHeader = 34;
  Stream index = Stream::open(path);
  const std::string_view head = index.peek(kHeader);
  if (head.size() < kHeader || !head.starts_with("MMIDIDX\0\0"sv) || integer_at(head, 9, 8) != 1) {
    index.refuse("this is not version 1 of Megatron's MMIDIDX index");
  }
  const std::int64_t type = integer_at(head, 17, 1);
  constexpr auto kWidths = std::to_array<std::size_t>({0, 1, 1, 2, 4, 8, 0, 0, 2});
  if (type >= std::ssize(kWidths) || kWidths[type] == 0) {
    index.refuse(fmt::format("the type code {} is not one of Megatron's integers", type));
  }
  const std::int64_t sequences = integer_at(head, 18, 8);
  index.skip(kHeader);
  std::int64_t count = 0;
  for (std::int64_t sequence = 0; sequence < sequences; ++sequence) {
    const std::string_view length = index.peek(4);
    if (length.size() < 4) {
      index.refuse(fmt::format("the index is truncated at sequence {}", sequence + 1));
    }
    count += integer_at(length, 0, 4);
    index.skip(4);
  }
  return {.width = kWidths[type], .is_signed = type >= 2 && type <= 5, .count = count};
}

/// Read as uint16, uint32 ids may all be valid, but every second one is their tiny upper half.
void refuse_if_wider(Stream& stream) {
  constexpr std::int64_t kTiny = 8;
  const std::string_view head = stream.peek().substr(0, Stream::kBlock);
  std::int64_t largest_low = 0;
  std::int64_t largest_high = 0;
  for (std::size_t place = 0; place + 4 <= head.size(); place += 4) {
    largest_low = std::max(largest_low, integer_at(head, place, 2));
    largest_high = std::max(largest_high, integer_at(head, place + 2, 2));
  }
  if (head.size() >= 64 && largest_high < kTiny && largest_low > kTiny * largest_high) {
    stream.refuse("the ids look wider than 16 bits; set format: uint32, or uint16 if they are not");
  }
}

Layout find_layout(Stream& stream, const fs::path& path, const std::string& format) {
  if (format == "uint16" || format == "uint32") {
    return {.width = format == "uint16" ? 2U : 4U};
  }
  if (const auto index = megatron_index(path)) {
    return read_megatron_index(*index);
  }
  if (const auto layout = take_llmc_header(stream)) {
    return *layout;
  }
  refuse_if_wider(stream);
  return {};
}

}  // namespace

std::optional<fs::path> megatron_index(const fs::path& path) {
  const fs::path index = fs::path(path).replace_extension(".idx");
  return path.extension() == ".bin" && fs::exists(index) ? std::optional(index) : std::nullopt;
}

void read_token_file(Stream& stream, const fs::path& path, const ReadOptions& options,
                     DocumentSink& sink) {
  if (options.id_limit == 0) {
    stream.refuse(
        "ready-made tokens need the BPE tokenizer that made them, as in tokenizer: gpt2, "
        "or else vocabulary_size and no tokenizer");
  }
  const Layout layout = find_layout(stream, path, options.format);
  std::int64_t count = 0;
  std::vector<std::uint32_t> ids;
  for (std::string_view bytes = stream.peek(); !bytes.empty(); bytes = stream.peek()) {
    if (bytes.size() < layout.width) {
      stream.refuse(fmt::format("the file is truncated within token {}", count + 1));
    }
    ids.resize(bytes.size() / layout.width);
    for (std::size_t i = 0; i < ids.size(); ++i, ++count) {
      const std::int64_t id = integer_at(bytes, i * layout.width, layout.width, layout.is_signed);
      if (id < 0 || id >= options.id_limit) {
        stream.refuse(
            fmt::format("token {} has the id {}, beyond the vocabulary of {}; check "
                        "vocabulary_size, tokenizer and format",
                        count + 1, id, options.id_limit));
      }
      ids[i] = static_cast<std::uint32_t>(id);
    }
    stream.skip(ids.size() * layout.width);
    sink.add_ids(ids);
    if (sink.full()) {
      return;
    }
  }
  if (layout.count && *layout.count != count) {
    stream.refuse(
        fmt::format("the file holds {} tokens, but its header or index says {}; copy it "
                    "again",
                    count, *layout.count));
  }
}

}  // namespace posweep
