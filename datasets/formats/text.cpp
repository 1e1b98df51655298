#include "datasets/formats/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "datasets/tokenizer.h"
#include "datasets/utf8.h"

namespace posweep {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kSample = 4096;

/// The name that iconv knows, or nothing for text in single bytes.
std::string_view wide_encoding(std::string_view head) {
  if (head.starts_with("\xFF\xFE\0\0"sv) || head.starts_with("\0\0\xFE\xFF"sv)) {
    return "UTF-32";
  }
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
    return "UTF-16";
  }
  // Without a mark: the ASCII characters put zeros in every second byte, and hardly elsewhere.
  std::array<std::size_t, 2> zeros{};
  for (std::size_t place = 0; place < head.size(); ++place) {
    zeros[place % 2] += head[place] == '\0' ? 1 : 0;
  }
  const std::size_t many = std::max(4 + (head.size() / 64), 8 * std::min(zeros[0], zeros[1]));
  if (std::max(zeros[0], zeros[1]) >= many) {
    return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
  }
  return {};
}

bool looks_binary(std::string_view head) {
  std::string text(head.substr(0, whole_characters(head)));
  const std::int64_t controls = std::ranges::count_if(text, [](char c) {
    return static_cast<unsigned char>(c) < ' ' && !is_ascii_space(c) && c != '\x1B';
  });
  return controls + repair_utf8(text) > 16 + (std::ssize(head) / 5);
}

void crlf_to_lf(std::string& text) {
  std::size_t kept = text.find('\r');
  if (kept == std::string::npos) {
    return;
  }
  for (std::size_t place = kept; place < text.size(); ++place) {
    if (text[place] != '\r' || text[place + 1] != '\n') {
      text[kept++] = text[place];
    }
  }
  text.resize(kept);
}

}  // namespace

void reject_wide_text(Stream& stream) {
  const std::string_view head = stream.peek(kSample).substr(0, kSample);
  if (const std::string_view encoding = wide_encoding(head); !encoding.empty()) {
    stream.reject(fmt::format(
        "this looks like {0} text, but must be UTF-8; convert it with: iconv -f {0} -t UTF-8",
        encoding));
  }
}

void expect_utf8(Stream& stream) {
  reject_wide_text(stream);
  const std::string_view head = stream.peek(kSample).substr(0, kSample);
  if (looks_binary(head)) {
    stream.reject(
        "this is not UTF-8 text; convert it with iconv, leave it out of the files, or for bare "
        "token ids set format: uint16 or the type that they have");
  }
  stream.skip(head.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

void read_plain_text(Stream& stream, DocumentSink& sink) {
  std::string text;
  while (!sink.full() && !stream.peek().empty()) {
    text = stream.peek().substr(0, Stream::kBlock);
    if (text.size() == Stream::kBlock) {  // more may follow: split neither a character nor a CRLF
      text.resize(whole_characters(text) - (text.ends_with('\r') ? 1 : 0));
    }
    stream.skip(text.size());
    crlf_to_lf(text);
    sink.count_replaced(repair_utf8(text));
    sink.add_text(text, {});
  }
  sink.end_document();
}

}  // namespace posweep
