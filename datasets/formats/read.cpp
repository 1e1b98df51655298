#include "datasets/formats/read.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "datasets/formats/json_lines.h"
#include "datasets/formats/parquet.h"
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

/// Formats that might pass for text, or whose name is more help than "this is not text".
void refuse_foreign(Stream& stream) {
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
      {"a NumPy array", 0, "\x93NUMPY"},
      {"a PDF", 0, "%PDF-"},
  });
  const std::string_view head = stream.peek();
  if (head.starts_with("version https://git-lfs")) {
    stream.refuse("this is a Git LFS pointer, not the data; run git lfs pull");
  }
  for (const auto& [name, place, bytes] : kSignatures) {
    if (head.substr(std::min(place, head.size())).starts_with(bytes)) {
      stream.refuse(
          fmt::format("this is {}, which posweep does not read; unpack or convert it to "
                      "text or JSON Lines, which may be in gzip, zstd or zip",
                      name));
    }
  }
}

std::string format_of(Stream& stream, const ReadOptions& options) {
  if (options.format != "auto") {
    return options.format;
  }
  const std::string extension = content_extension(stream.name());
  const std::string_view head = stream.peek();
  const std::string_view body = trim(head.substr(head.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  const std::string_view line = body.substr(0, body.find('\n'));
  if (extension == ".parquet" || head.starts_with("PAR1\x15")) {
    return "parquet";
  }
  if (extension == ".bin") {
    return "tokens";
  }
  const bool like_record =
      line.starts_with("{\"") && line.find('"' + options.text_field + "\":") != std::string::npos;
  const bool named_json = extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
  return named_json || like_record ? "jsonl" : "text";
}

void require_plain_file(const Stream& stream, const fs::path& path) {
  if (path.empty()) {
    stream.refuse("Parquet and zip files cannot be read from within another archive; unpack it");
  }
}

}  // namespace

std::string content_extension(const fs::path& name) {
  return extension_of(is_compression(extension_of(name)) ? name.stem() : name);
}

bool needs_random_access(const fs::path& name) {
  return extension_of(name) == ".parquet" || extension_of(name) == ".zip";
}

void read_documents(Stream stream, const fs::path& path, const MemberFilter& members,
                    const ReadOptions& options, DocumentSink& sink) {
  const std::string extension = extension_of(stream.name());
  if (stream.peek(4).size() < 4 && is_compression(extension)) {
    stream.refuse("the file is empty or truncated; copy or download it again");
  }
  // Bare ids may start with any bytes, such as those of gzip.
  if (extension != ".bin" || options.format == "text" || options.format == "jsonl") {
    refuse_foreign(stream);
    if (extension == ".zip" || stream.peek(4).starts_with("PK\x03\x04")) {
      require_plain_file(stream, path);
      for_each_zip_member(path, members, [&](Stream member) {
        read_documents(std::move(member), {}, {}, options, sink);
        return !sink.full();
      });
      return;
    }
    stream = unpacked(std::move(stream));
  }
  refuse_foreign(stream);
  if (!members.pattern.empty()) {
    stream.refuse(
        fmt::format("this is no zip archive, so it cannot hold {}", quote(members.pattern)));
  }
  const std::string format = format_of(stream, options);
  if (format == "tokens" || format == "uint16" || format == "uint32") {
    read_token_file(stream, path, options, sink);
    return;
  }
  if (!options.takes_text) {
    stream.refuse("this holds no ready-made tokens, so the dataset needs a tokenizer");
  }
  if (format == "parquet") {
    require_plain_file(stream, is_compression(extension) ? "" : path);
    read_parquet(path, options, sink);
    return;
  }
  expect_utf8(stream);
  if (format == "jsonl") {
    read_json_lines(stream, options, sink);
  } else {
    read_plain_text(stream, sink);
  }
}

}  // namespace posweep
