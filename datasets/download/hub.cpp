#include <stdexcept>
#include <utility>

#include "datasets/download/transfer.h"
#include "support/process.h"
#include "support/python.h"

namespace posweep {
namespace {

/// Reads what `get` in python/posweep/corpus/hub.py prints. Python tells the user of any fault.
class HubTransfer final : public Transfer {
 public:
  HubTransfer(const std::string& url, std::int64_t first_byte)
      : python_(python_module("corpus.hub", {"get", url, std::to_string(first_byte)})) {
    // The headers end with a blank line.
    std::string line;
    for (char next = 0; python_.read(&next, 1) == 1;) {
      if (next != '\n') {
        line += next;
      } else if (line.empty()) {
        return;
      } else {
        header_lines.push_back(std::exchange(line, {}));
      }
    }
    throw std::runtime_error("cannot download " + url +
                             " with huggingface_hub: " + python_.failure());
  }

  std::size_t read(char* data, std::size_t capacity) override {
    const std::size_t count = python_.read(data, capacity);
    if (count == 0 && !std::exchange(ended_, true) && !python_.failure().empty()) {
      failure = "the connection failed";
    }
    return count;
  }

 private:
  ChildProcess python_;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Transfer> start_hub_transfer(const std::string& url, std::int64_t first_byte) {
  return std::make_unique<HubTransfer>(url, first_byte);
}

}  // namespace posweep
