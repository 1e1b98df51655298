// python/posweep/corpus/rows.py is the other end of the pipe, and describes the protocol.

#include "datasets/formats/row_reader.h"

#include <array>
#include <cstring>
#include <stdexcept>

#include "support/errors.h"
#include "support/process.h"
#include "support/python.h"
#include "support/text.h"

namespace posweep {
namespace {

enum class Kind : std::uint8_t { row, more, end, rejected };

/// Its strings are valid until the next message is received.
struct Message {
  Kind kind;
  std::string_view first;
  std::string_view second;
};

class OutputOf final : public ByteSource {
 public:
  explicit OutputOf(ChildProcess& process) : process_(process) {}
  std::size_t read(char* data, std::size_t capacity) override {
    return process_.read(data, capacity);
  }

 private:
  ChildProcess& process_;
};

/// Takes the next block of a CSV file. It is empty at the end, and for the other formats.
std::string_view next_block(const RowFile& file) {
  if (file.bytes == nullptr) {
    return {};
  }
  const std::string_view block = file.bytes->peek(1);
  file.bytes->skip(block.size());
  return block;
}

}  // namespace

class RowReader::Python {
 public:
  void send(std::string_view frame) const {
    send_size(std::ssize(frame));
    process_.write(frame);
  }

  void send_stop() const { send_size(-1); }

  Message receive(const RowFile& file) {
    std::array<std::int64_t, 3> head{};
    std::memcpy(head.data(), take(sizeof(head), file).data(), sizeof(head));
    const auto [kind, first, second] = head;
    const std::string_view both = take(first + second, file);
    return {static_cast<Kind>(kind), both.substr(0, first), both.substr(first)};
  }

 private:
  /// A write fails only if Python has ended, which the next receive() reports.
  void send_size(std::int64_t size) const {
    process_.write({reinterpret_cast<const char*>(&size), sizeof(size)});
  }

  std::string_view take(std::size_t size, const RowFile& file) {
    const std::string_view bytes = output_.peek(size);
    if (bytes.size() < size) {
      throw std::runtime_error("Python ended before it had read all of " + file.path.string() +
                               ": " + process_.failure());
    }
    output_.skip(size);
    return bytes.substr(0, size);
  }

  ChildProcess process_{python_module("corpus.rows", {}), {.with_input = true}};
  Stream output_{std::make_unique<OutputOf>(process_), "Python"};
};

RowReader::RowReader() = default;
RowReader::~RowReader() = default;

void RowReader::for_each_row(const RowFile& file, const ReadOptions& options, const Visit& visit) {
  // An exception in mid-file leaves the pipe out of step. The process is then not put back.
  std::unique_ptr<Python> python = python_ ? std::move(python_) : std::make_unique<Python>();
  const bool named = !options.subset_field.empty();
  python->send(
      join({file.format, file.path, options.text_field,
            named ? options.subset_field : kPileSubsetField, named ? "required" : "optional"},
           std::string(1, '\0')));
  // Python reads ahead. Once `visit` has had enough, the rows and any fault that follow are
  // ignored.
  bool reading = true;
  Message message = python->receive(file);
  for (; message.kind == Kind::row || message.kind == Kind::more; message = python->receive(file)) {
    if (message.kind == Kind::row) {
      reading = reading && visit(message.first, message.second);
    } else if (reading) {
      python->send(next_block(file));
    } else {
      python->send_stop();
    }
  }
  python_ = std::move(python);
  if (message.kind == Kind::rejected && reading) {
    const std::string line = message.first == "0" ? "" : ":" + std::string(message.first);
    throw InputError(Location{file.path.string() + line}, std::string(message.second));
  }
}

}  // namespace posweep
