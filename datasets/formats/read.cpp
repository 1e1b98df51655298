#include "datasets/formats/read.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "datasets/formats/csv_header.h"
#include "datasets/formats/dataset_layout.h"
#include "datasets/formats/json_lines.h"
#include "datasets/formats/rows.h"
#include "datasets/formats/text.h"
#include "datasets/formats/token_files.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

using namespace std::string_view_literals;

bool is_compression(std::string_view extension) {
  return extension == ".gz" || extension == ".zst" || extension == ".zstd";
}

std::string extension_of(const fs::path& name) { return lowercase(name.extension().string()); }

/// Rejects formats that we do not read, by name. Some of them could otherwise pass for text.
void reject_foreign(Stream& stream) {
  struct Signature {
    const char* name;
    std::size_t place;
    std::string_view bytes;
  };
  static constexpr auto kSignatures = std::to_array<Signature>({
      {"an xz file", 0, "\xFD\x37zXZ"},
      {"a bzip2 file", 4, "1AY&SY"},
      {"a tar archive", 257, "ustar\0"sv},
      {"a tar archive", 257, "ustar  \0"sv},
      {"a PDF", 0, "%PDF-"},
  });
  const std::string_view head = stream.peek();
  if (head.starts_with("version https://git-lfs")) {
    stream.reject("this is a Git LFS pointer, not the data; run git lfs pull");
  }
  for (const auto& [name, place, bytes] : kSignatures) {
    if (head.substr(std::min(place, head.size())).starts_with(bytes)) {
      stream.reject(
          fmt::format("this is {}, which posweep does not read; unpack or convert it to "
                      "text or JSON Lines, which may be in gzip, zstd or zip",
                      name));
    }
  }
}

std::string format_of(Stream& stream, const ReadOptions& options) {
  if (options.format != "auto") {
    return options.format == "tsv" ? "csv" : options.format;
  }
  const std::string_view head = stream.peek();
  if (head.starts_with("PAR1\x15")) {
    return "parquet";
  }
  if (head.starts_with(kNumpyMagic)) {
    return "tokens";
  }
  if (std::string named = format_by_name(stream.name()); !named.empty()) {
    return named;
  }
  if (head.starts_with("ARROW1\0\0"sv) || head.starts_with("\xFF\xFF\xFF\xFF")) {
    return "arrow";
  }
  const std::string_view body = trim(head.substr(head.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  const std::string_view line = body.substr(0, body.find('\n'));
  if (line.starts_with("{\"") && line.find('"' + options.text_field + "\":") != std::string::npos) {
    return "jsonl";
  }
  return is_csv_header(line, options.text_field) ? "csv" : "text";
}

void require_plain_file(const Stream& stream, bool is_plain) {
  if (!is_plain) {
    stream.reject(
        "Parquet, Arrow and zip files can be read only as whole files on the disk; unpack it, or "
        "download it first");
  }
}

bool read_zip(const Stream& stream, const fs::path& path, const MemberFilter& members,
              const ReadOptions& options, RowReader& rows, DocumentSink& sink) {
  require_plain_file(stream, !path.empty());
  const fs::path named = fs::path(members.pattern).lexically_normal();
  const auto below_named = [&](const Stream& member) {
    return part_below(member.name().substr(path.native().size() + 1), named);
  };
  std::vector<fs::path> names;
  for_each_zip_member(path, members, [&](const Stream& member) {
    names.push_back(below_named(member));
    return true;
  });
  if (extension_of(path) == ".npz" && members.pattern.empty() && names.size() > 1) {
    stream.reject(fmt::format("this holds {} arrays; name the one with the ids, as in {}",
                              names.size(), (path.filename() / names.front()).string()));
  }
  const std::set<std::string> left_out =
      files_to_leave_out(names, named.empty() ? path : path / named, members.for_training, options);
  bool records = false;
  for_each_zip_member(path, members, [&](Stream member) {
    if (!left_out.contains(below_named(member))) {
      records |= read_documents(std::move(member), {}, {}, options, rows, sink);
    }
    return !sink.full();
  });
  return records;
}

}  // namespace

std::string content_extension(const fs::path& name) {
  return extension_of(is_compression(extension_of(name)) ? name.stem() : name);
}

std::string format_by_name(const fs::path& name) {
  static const std::map<std::string, std::string> kFormats = {
      {".jsonl", "jsonl"}, {".ndjson", "jsonl"},    {".json", "jsonl"},  {".csv", "csv"},
      {".tsv", "csv"},     {".parquet", "parquet"}, {".arrow", "arrow"}, {".feather", "arrow"},
      {".bin", "tokens"},  {".npy", "tokens"},      {".ds", "tokens"}};
  const auto found = kFormats.find(content_extension(name));
  return found == kFormats.end() ? "" : found->second;
}

bool is_zip_name(const fs::path& name) {
  return content_extension(name) == ".zip" || content_extension(name) == ".npz";
}

bool needs_random_access(const fs::path& name, const ReadOptions& options) {
  const std::string format = options.format == "auto" ? format_by_name(name) : options.format;
  return format == "parquet" || format == "arrow" || is_zip_name(name);
}

bool read_documents(Stream stream, const fs::path& path, const MemberFilter& members,
                    const ReadOptions& options, RowReader& rows, DocumentSink& sink) {
  const std::string extension = extension_of(stream.name());
  if (stream.peek(4).size() < 4 && is_compression(extension)) {
    stream.reject("the file is empty or truncated; copy or download it again");
  }
  // Bare ids may start with any bytes, such as those of gzip.
  if ((extension != ".bin" && extension != ".npy" && extension != ".ds") ||
      options.format == "text" || options.format == "jsonl") {
    reject_foreign(stream);
    if (extension == ".zip" || stream.peek(4).starts_with("PK\x03\x04")) {
      return read_zip(stream, path, members, options, rows, sink);
    }
    stream = unpacked(std::move(stream));
  }
  reject_foreign(stream);
  if (!members.pattern.empty()) {
    stream.reject(
        fmt::format("this is no zip archive, so it cannot hold {}", quote(members.pattern)));
  }
  const std::string format = format_of(stream, options);
  if (format == "tokens" || is_integer_type(format)) {
    read_token_file(stream, path, options, sink);
    return false;
  }
  if (!options.takes_text) {
    stream.reject(
        "this is no .bin, .npy or .ds file of tokens, so the dataset needs a tokenizer; or for "
        "bare "
        "ids, set format: uint16 or the type that they have");
  }
  if (format == "parquet" || format == "arrow") {
    require_plain_file(stream, !path.empty() && !is_compression(extension));
    read_rows({format == "arrow" ? "Arrow" : "Parquet", path}, rows, options, sink);
    return true;
  }
  expect_utf8(stream);
  if (format == "text") {
    read_plain_text(stream, sink);
    return false;
  }
  if (format == "csv") {
    read_rows({"CSV", stream.name(), &stream}, rows, options, sink);
  } else {
    read_json_lines(stream, options, sink);
  }
  return true;
}

}  // namespace posweep
