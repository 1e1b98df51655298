#include "trainer/tools/interchange/converter.h"

#include <fmt/format.h>

#include "datasets/formats/json.h"
#include "support/files.h"
#include "support/process.h"
#include "support/python.h"
#include "support/text.h"

namespace posweep {

Config run_converter(const std::string& action, const std::filesystem::path& input,
                     const std::filesystem::path& scratch) {
  ChildProcess python(python_module("interchange", {action, input, scratch}),
                      {.with_stderr = true});
  const std::string output = python.read_all();
  if (const std::string failure = python.failure(); !failure.empty()) {
    // The last line of a traceback gives the cause.
    throw std::runtime_error(
        fmt::format("the {} failed in Python: {}", action,
                    trim(output).empty() ? failure : split(trim(output), '\n').back()));
  }
  // A setting in the reply that turns out to be wrong is a fault of the user's input.
  Config reply = parse_json(read_file(scratch / "reply.json"), input.string());
  if (const Config* refusal = reply.find("refusal")) {
    throw InputError(refusal->where(), refusal->scalar());
  }
  return reply;
}

}  // namespace posweep
