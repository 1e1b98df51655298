#include "datasets/formats/json_lines.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <optional>

#include "datasets/formats/json.h"
#include "datasets/utf8.h"
#include "support/errors.h"
#include "support/text.h"

namespace posweep {
namespace {

using simdjson::dom::element;

constexpr std::size_t kLongestLine = std::size_t{1} << 28U;

std::optional<element> find_field(element record, std::string_view path) {
  element found;
  if (record[path].get(found) == simdjson::SUCCESS) {
    return found;
  }
  const std::size_t dot = path.find('.');
  if (dot != std::string::npos && record[path.substr(0, dot)].get(found) == simdjson::SUCCESS) {
    return find_field(found, path.substr(dot + 1));
  }
  return std::nullopt;
}

class JsonLines {
 public:
  JsonLines(Stream& stream, const ReadOptions& options, DocumentSink& sink)
      : stream_(stream), options_(options), sink_(sink) {}

  void read() {
    while (!sink_.full() && next_line()) {
      const std::string_view line = trim(line_);
      if (!line.empty()) {
        const element record = parse();
        add_document(text_of(record), subset_of(record), options_, sink_);
      }
    }
  }

 private:
  bool next_line() {
    line_.clear();
    ++number_;
    for (std::string_view bytes = stream_.peek(1); !bytes.empty(); bytes = stream_.peek(1)) {
      const std::size_t end = bytes.find('\n');
      line_ += bytes.substr(0, end);
      if (end != std::string::npos) {
        stream_.skip(end + 1);
        return true;
      }
      stream_.skip(bytes.size());
      if (line_.size() > kLongestLine) {
        reject(fmt::format("the line is longer than {}; JSON Lines has one record a line",
                           human_bytes(kLongestLine)));
      }
    }
    return !line_.empty();
  }

  element parse() {
    element record;
    simdjson::error_code error = parser_.parse(line_).get(record);
    if (error != simdjson::SUCCESS) {
      if (line_.starts_with("\xEF\xBB\xBF")) {  // Joined files have a BOM in the middle.
        line_.erase(0, 3);
      }
      sink_.count_replaced(repair_utf8(line_));
      sink_.count_replaced(repair_python_json(line_));
      error = parser_.parse(line_).get(record);
    }
    if (trim(line_).starts_with('[')) {
      reject(
          "this is a JSON array, but must be one JSON object a line; convert it with jq -c '.[]'");
    }
    if (error != simdjson::SUCCESS || !record.is_object()) {
      reject(fmt::format(
          "the line is not one whole JSON object, as in {{\"text\": \"...\"}}: {}{}",
          quote(trim(line_)),
          error == simdjson::SUCCESS ? "" : fmt::format(" ({})", simdjson::error_message(error))));
    }
    return record;
  }

  element required_field(element record, const std::string& field, const char* key) const {
    if (const auto value = find_field(record, field)) {
      return *value;
    }
    std::vector<std::string> fields;
    for (const auto member : record.get_object()) {
      fields.push_back(quote(member.key));
    }
    reject(fmt::format("the record has no field {}; set {} to one of: {}", quote(field), key,
                       join(fields, ", ")));
  }

  std::string_view text_of(element record) const {
    const element text = required_field(record, options_.text_field, "text_field");
    if (!text.is_string() && !text.is_null()) {
      reject(fmt::format("the field {} must be a string, but is {}", quote(options_.text_field),
                         quote(simdjson::minify(text))));
    }
    return text.is_null() ? "" : text.get_string().value();
  }

  std::string subset_of(element record) const {
    const std::optional<element> subset =
        options_.subset_field.empty()
            ? find_field(record, kPileSubsetField)
            : required_field(record, options_.subset_field, "subset_field");
    if (!subset || subset->is_null()) {
      return {};
    }
    return subset->is_string() ? std::string(subset->get_string().value())
                               : simdjson::minify(*subset);
  }

  [[noreturn]] void reject(const std::string& problem) const {
    throw InputError(Location{fmt::format("{}:{}", stream_.name(), number_)}, problem);
  }

  Stream& stream_;
  const ReadOptions& options_;
  DocumentSink& sink_;
  simdjson::dom::parser parser_;
  std::string line_;
  std::int64_t number_ = 0;
};

}  // namespace

void read_json_lines(Stream& stream, const ReadOptions& options, DocumentSink& sink) {
  JsonLines(stream, options, sink).read();
}

}  // namespace posweep
