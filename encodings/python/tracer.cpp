#include "encodings/python/tracer.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <mutex>
#include <optional>

#include "encodings/python/source.h"
#include "support/process.h"
#include "support/python.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep::python {
namespace {

/// Empty if the process ends first.
std::optional<std::string> read_exactly(ChildProcess& process, std::size_t size) {
  std::string text(size, '\0');
  for (std::size_t done = 0; done < size;) {
    const std::size_t count = process.read(text.data() + done, size - done);
    if (count == 0) {
      return std::nullopt;
    }
    done += count;
  }
  return text;
}

/// A reply is a line with two byte counts, then the fields as text, then the raw tensor bytes.
std::optional<Reply> read_reply(ChildProcess& process) {
  const std::optional<std::string> line = process.read_line();
  if (!line) {
    return std::nullopt;
  }
  const std::vector<std::string> sizes = split(*line, ' ');
  const auto fields = read_exactly(process, std::stoull(sizes.at(0)));
  auto bytes = read_exactly(process, std::stoull(sizes.at(1)));
  if (!fields || !bytes) {
    return std::nullopt;
  }
  return Reply{parse_yaml(*fields, "the record of a Python hook"), std::move(*bytes)};
}

}  // namespace

at::Tensor Reply::tensor(const Config& layout) const {
  std::vector<std::int64_t> numbers;
  for (const Config& item : layout.items()) {
    numbers.push_back(item.as_integer(""));
  }
  at::Tensor made =
      at::empty(at::IntArrayRef(numbers).slice(2), static_cast<at::ScalarType>(numbers.at(1)));
  bytes.copy(static_cast<char*>(made.data_ptr()), made.nbytes(), numbers[0]);
  return made;
}

Reply ask_tracer(const Config& request) {
  static std::mutex mutex;
  static std::optional<ChildProcess> process;
  const std::scoped_lock lock(mutex);
  const auto reject = [](const std::string& cause) {
    return InputError(fmt::format(
        "an encoding in Python needs a Python with torch, but {}; POSWEEP_PYTHON chooses one",
        cause));
  };
  try {
    if (!process) {
      process.emplace(python_module("tracer", {}), ChildOptions{.with_input = true});
    }
  } catch (const std::system_error& error) {
    throw reject(error.what());
  }
  process->limit_time(0);
  auto reply = process->write(request.canonical() + "\n") ? read_reply(*process) : std::nullopt;
  std::string running;
  while (reply && reply->fields.find("running") != nullptr) {
    running = reply->fields.at("running").scalar();
    process->limit_time(
        std::min(reply->fields.at("seconds").as_number(""), python_time_limit().load()));
    reply = read_reply(*process);
  }
  if (!reply) {
    const bool hung = process->timed_out();
    const std::string failure = process->failure();
    process.reset();
    const std::string cause = failure.empty() ? "it ended" : failure;
    throw running.empty()
        ? reject(cause)
        : InputError(fmt::format("{}: {}: {}", running,
                                 hung ? "this code does not return" : "Python died in this code",
                                 cause));
  }
  if (const Config* error = reply->fields.find("error")) {
    throw InputError(error->scalar());
  }
  return std::move(*reply);
}

}  // namespace posweep::python
