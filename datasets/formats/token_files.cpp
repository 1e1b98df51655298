#include "datasets/formats/token_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>
#include <optional>

#include "support/errors.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

using namespace std::string_view_literals;

struct Layout {
  std::size_t width = 2;
  bool is_signed = false;
  bool big_endian = false;
  std::optional<std::int64_t> count;  // where a header or an index gives it
};

std::int64_t integer_at(std::string_view bytes, std::size_t place, std::size_t width) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data() + place, width);
  return static_cast<std::int64_t>(value);
}

std::int64_t id_at(std::string_view bytes, std::size_t index, const Layout& layout) {
  const std::size_t spare = 64 - (8 * layout.width);
  auto value = static_cast<std::uint64_t>(integer_at(bytes, index * layout.width, layout.width));
  value = layout.big_endian ? __builtin_bswap64(value) : value << spare;
  return layout.is_signed ? static_cast<std::int64_t>(value) >> spare
                          : static_cast<std::int64_t>(value >> spare);
}

/// Reads a value in NumPy's header: the text from `key` to `close`, less its opening character.
std::string_view numpy_value(std::string_view header, std::string_view key, char close) {
  header = trim(header.substr(
      std::min(header.size(), std::min(header.find(key), header.size()) + key.size())));
  header.remove_prefix(std::min<std::size_t>(1, header.size()));
  return header.substr(0, header.find(close));
}

/// The magic, two bytes of version, the size of the header, and the header:
/// {'descr': '<u2', 'fortran_order': False, 'shape': (1000,), }
Layout take_numpy_header(Stream& stream) {
  const std::string_view head = stream.peek().substr(0, Stream::kBlock);
  const std::size_t start = head.substr(kNumpyMagic.size()).starts_with('\1') ? 10 : 12;
  const std::size_t end = head.size() < start ? start : start + integer_at(head, 8, start - 8);
  if (end > head.size()) {
    stream.reject("the NumPy header is truncated");
  }
  const std::string_view header = head.substr(start, end - start);
  const std::string_view type = numpy_value(header, "'descr':", '\'');
  if (type.size() != 3 || (type[1] != 'u' && type[1] != 'i') ||
      "1248"sv.find(type[2]) == std::string::npos) {
    stream.reject(fmt::format(
        "the array has the type {}, but token ids are integers; save one with astype('uint32')",
        quote(type)));
  }
  std::int64_t count = 1;
  int long_axes = 0;
  for (const std::string& axis : split(numpy_value(header, "'shape':", ')'), ',')) {
    const std::int64_t size = trim(axis).empty() ? 1 : parse_integer(trim(axis)).value_or(-1);
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) {
      stream.reject("the NumPy header has no valid shape");
    }
    long_axes += size > 1 ? 1 : 0;
  }
  if (long_axes > 1 && header.find("True") != std::string::npos) {
    stream.reject("the array is stored by columns; save numpy.ascontiguousarray() of it");
  }
  const Layout layout{.width = static_cast<std::size_t>(type[2] - '0'),
                      .is_signed = type[1] == 'i',
                      .big_endian = type[0] == '>',
                      .count = count};
  stream.skip(end);
  return layout;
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
    stream.reject("the llm.c header is truncated");
  }
  if (const auto version = integer_at(head, 4, 4); version != (magic == kGpt2Magic ? 1 : 7)) {
    stream.reject(fmt::format("version {} of llm.c's format is not supported", version));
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
    index.reject("this is not version 1 of Megatron's MMIDIDX index");
  }
  const std::int64_t type = integer_at(head, 17, 1);
  constexpr auto kWidths = std::to_array<std::size_t>({0, 1, 1, 2, 4, 8, 0, 0, 2});
  if (type >= std::ssize(kWidths) || kWidths[type] == 0) {
    index.reject(fmt::format("the type code {} is not one of Megatron's integers", type));
  }
  const std::int64_t sequences = integer_at(head, 18, 8);
  index.skip(kHeader);
  std::int64_t count = 0;
  for (std::int64_t sequence = 0; sequence < sequences; ++sequence) {
    const std::string_view length = index.peek(4);
    if (length.size() < 4) {
      index.reject(fmt::format("the index is truncated at sequence {}", sequence + 1));
    }
    count += integer_at(length, 0, 4);
    index.skip(4);
  }
  return {.width = kWidths[type], .is_signed = type >= 2 && type <= 5, .count = count};
}

/// A .ds.metadata file has the line "TOKENIZER|BYTES OF AN ID", and then the count of tokens.
Layout read_datatrove_metadata(const fs::path& path) {
  const std::vector<std::string> lines = split(read_file(path), '\n');
  const auto count = lines.size() > 1 ? parse_integer(trim(lines[1])) : std::nullopt;
  if (!count) {
    throw InputError(Location{path.string()}, "the second line is not datatrove's count of tokens");
  }
  return {.width = trim(lines[0]).ends_with("|4") ? 4U : 2U, .count = count};
}

/// Finds padding, which would be trained on and scored. Its runs of one id all end, or all start,
/// at the edges of rows. Where rows differ in length, it shows only by how much there is.
class PaddingCheck {
 public:
  void add(std::uint32_t id) {
    if (id != id_) {
      if (place_ - start_ >= kShortestRun && start_ > 0) {
        add_run(runs_[id_]);
      }
      id_ = id;
      start_ = place_;
    }
    ++place_;
  }

  void check(const Stream& stream) const {
    for (const auto& [id, runs] : runs_) {
      const double share = static_cast<double>(runs.tokens) / static_cast<double>(place_);
      const bool in_rows = (runs.start_step >= kShortestRow) != (runs.end_step >= kShortestRow);
      const bool equal_rows = runs.start_step >= kShortestRow && runs.end_step >= kShortestRow;
      const bool long_runs = runs.tokens >= kLongRun * runs.count;
      if (runs.count >= kFewestRuns &&
          ((in_rows && share >= 0.01) || ((long_runs || equal_rows) && share >= 0.1))) {
        stream.reject(fmt::format(
            "{:.0f}% of the tokens are runs of the id {}, which looks like padding; save the "
            "documents end to end with one separator each, or if the runs are data, set padding: "
            "none",
            100 * share, id));
      }
    }
  }

 private:
  static constexpr std::int64_t kShortestRun = 4;
  static constexpr std::int64_t kLongRun = 16;  // Indented code has shorter ones on average.
  static constexpr std::int64_t kShortestRow = 8;
  static constexpr std::int64_t kFewestRuns = 8;  // Fewer may line up by chance.

  struct Runs {
    std::int64_t count = 0;
    std::int64_t tokens = 0;
    std::int64_t last_start = 0;
    std::int64_t last_end = 0;
    std::int64_t start_step = 0;  // the greatest common divisor of the distances between starts
    std::int64_t end_step = 0;
  };

  void add_run(Runs& runs) const {
    if (runs.count++ > 0) {
      runs.start_step = std::gcd(runs.start_step, start_ - runs.last_start);
      runs.end_step = std::gcd(runs.end_step, place_ - runs.last_end);
    }
    runs.tokens += place_ - start_;
    runs.last_start = start_;
    runs.last_end = place_;
  }

  std::map<std::uint32_t, Runs> runs_;  // by id
  std::uint32_t id_ = 0;
  std::int64_t start_ = 0;  // of the current run
  std::int64_t place_ = 0;
};

/// Wide ids that are read as a narrower type may all look valid. But every second value is then an
/// id's upper half, which is zero or, for a vocabulary beyond 16 bits, tiny.
void check_width(Stream& stream, std::size_t width) {
  constexpr std::size_t kFewestIds = 16;
  constexpr std::int64_t kTiny = 8;
  const std::string_view head = stream.peek().substr(0, Stream::kBlock);
  for (std::size_t wider = 8; wider > width; wider /= 2) {
    const std::size_t half = wider / 2;
    std::int64_t low = 0;  // the largest of each half
    std::int64_t high = 0;
    for (std::size_t place = 0; place + wider <= head.size(); place += wider) {
      low = std::max(low, integer_at(head, place, half));
      high = std::max(high, integer_at(head, place + half, half));
    }
    if (head.size() < kFewestIds * wider || high >= (wider == 4 ? kTiny : 1) ||
        low <= kTiny * high) {
      continue;
    }
    stream.reject(fmt::format(
        "the ids look {} bits wide; set format: {}, or if they are not, save them with numpy.save",
        8 * wider, wider == 8 ? "int64" : fmt::format("uint{}", 8 * wider)));
  }
}

Layout find_layout(Stream& stream, const fs::path& path, const std::string& format) {
  if (stream.peek().starts_with(kNumpyMagic)) {
    return take_numpy_header(stream);
  }
  Layout bare;
  if (is_integer_type(format)) {
    bare = {.width = std::stoul(format.substr(format.find('t') + 1)) / 8,
            .is_signed = format.starts_with('i')};
  } else if (const auto index = megatron_index(path)) {
    return read_megatron_index(*index);
  } else if (const fs::path metadata = fs::path(path) += ".metadata";
             path.extension() == ".ds" && fs::exists(metadata)) {
    return read_datatrove_metadata(metadata);
  } else if (const auto layout = take_llmc_header(stream)) {
    return *layout;
  }
  check_width(stream, bare.width);
  return bare;
}

}  // namespace

std::optional<fs::path> megatron_index(const fs::path& path) {
  const fs::path index = fs::path(path).replace_extension(".idx");
  return path.extension() == ".bin" && fs::exists(index) ? std::optional(index) : std::nullopt;
}

void read_token_file(Stream& stream, const fs::path& path, const ReadOptions& options,
                     DocumentSink& sink) {
  if (options.id_limit == 0) {
    stream.reject(
        "ready-made tokens need the BPE tokenizer that made them, as in tokenizer: gpt2, "
        "or else vocabulary_size and no tokenizer");
  }
  const Layout layout = find_layout(stream, path, options.format);
  std::int64_t count = 0;
  std::vector<std::uint32_t> ids;
  PaddingCheck padding;
  for (std::string_view bytes = stream.peek(); !bytes.empty(); bytes = stream.peek()) {
    if (bytes.size() < layout.width) {
      stream.reject(fmt::format("the file is truncated within token {}", count + 1));
    }
    ids.resize(bytes.size() / layout.width);
    for (std::size_t i = 0; i < ids.size(); ++i, ++count) {
      const std::int64_t id = id_at(bytes, i, layout);
      if (id < 0 || id >= options.id_limit) {
        stream.reject(
            fmt::format("token {} has the id {}, beyond the vocabulary of {}; check "
                        "vocabulary_size, tokenizer and format",
                        count + 1, id, options.id_limit));
      }
      ids[i] = static_cast<std::uint32_t>(id);
      padding.add(ids[i]);
    }
    stream.skip(ids.size() * layout.width);
    sink.add_ids(ids);
    if (sink.full()) {
      break;
    }
  }
  sink.end_ids();
  if (options.check_padding) {
    padding.check(stream);
  }
  if (!sink.full() && layout.count && *layout.count != count) {
    stream.reject(
        fmt::format("the file holds {} tokens, but its header or index says {}; copy it "
                    "again",
                    count, *layout.count));
  }
}

}  // namespace posweep
