#include <fmt/format.h>

#include <algorithm>

#include "support/numbers.h"
#include "support/process.h"
#include "support/python.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/device/device.h"
#include "trainer/tools/benchmark.h"
#include "trainer/tools/doctor/doctor.h"

namespace posweep {
namespace {

constexpr std::int64_t kSteps = 7;

struct Shape {
  std::string size;
  std::string encoding;
  std::int64_t length;
  std::int64_t tokens;  // per step
  std::int64_t vocabulary_size;
  bool plain = false;

  std::string name() const {
    return fmt::format("{} {} {}{}", size, encoding, length, plain ? ", plain" : "");
  }

  Config settings(const DoctorContext& doctor) const {
    return (doctor.small ? *find_preset(size) : gpu_shape(size, doctor.has_bf16()))
        .merged_with(doctor.settings(
            fmt::format("{{encoding: {}, seq_len: {}, train: {{batch_tokens: {}, kernels: {}}}}}",
                        encoding, length, tokens, plain ? "plain" : "fused")));
  }

  Speed measure(const DoctorContext& doctor) const {
    return measure_speed(settings(doctor), vocabulary_size, kSteps, doctor.resources,
                         *single_process());
  }
};

std::vector<Shape> shapes_for(const DoctorContext& doctor) {
  const auto large = [&](const char* encoding, std::int64_t length, bool plain = false) {
    return doctor.small ? Shape{"100k", encoding, length / 8, 2048, 256, plain}
                        : Shape{"125m", encoding, length, 65'536, kGpt2Vocabulary, plain};
  };
  std::vector shapes = {large("none", 1024), large("rope", 1024), large("rope", 1024, true)};
  for (const char* encoding : {"none", "alibi", "t5", "kerple", "fox", "cope"}) {
    shapes.push_back(large(encoding, 2048));
  }
  if (!doctor.small) {
    shapes.push_back({"1m", "rope", 256, 8192, 256});
    if (open_device(doctor.spec().device_request(), doctor.resources)->memory_bytes() > 70e9) {
      shapes.push_back({"1.3b", "rope", 2048, 65'536, kGpt2Vocabulary});
    }
  }
  return shapes;
}

Finding describe(const Speed& speed) {
  return {// On a CPU the peak is the whole process's, and includes what earlier shapes left behind.
          .passed = !speed.gpu || (speed.peak_bytes <= speed.estimated_bytes &&
                                   speed.execution.find("planned_micro_batch") == nullptr),
          .detail = fmt::format(
              "{} tokens/s, {}peak {} of {} planned, attention: {}{}",
              human_count(speed.tokens_per_second),
              speed.mfu ? fmt::format("MFU {:.1f}%, ", 100 * *speed.mfu) : "",
              human_bytes(speed.peak_bytes), human_bytes(speed.estimated_bytes),
              speed.execution.at("attention").scalar(),
              speed.gpu && speed.execution.at("graph").as_flag("graph") ? ", as a graph" : ""),
          .figures = Config::map({{"tokens_per_second", Config::number(speed.tokens_per_second)},
                                  {"mfu", speed.mfu ? Config::number(*speed.mfu) : Config()},
                                  {"peak_bytes", Config::number(speed.peak_bytes)},
                                  {"planned_bytes", Config::number(speed.estimated_bytes)},
                                  {"execution", speed.execution}})};
}

/// Times the same model in PyTorch. If that cannot run (torch.compile needs a C compiler, for
/// example), the check is skipped, not failed.
Finding compare_with_peer(const DoctorContext& doctor, const Shape& shape, const std::string& mode,
                          const Speed& ours) {
  Config settings = read_run_spec(shape.settings(doctor)).resolved;
  settings.set("device", Config::text(ours.gpu ? "cuda" : "cpu"));
  // Pad PyTorch's vocabulary to a multiple of 128, as is usual for speed.
  settings.set("vocabulary", Config::integer(round_up(shape.vocabulary_size, 128)));
  settings.set("threads", Config::integer(doctor.resources.threads));
  ChildProcess python(python_module("peer", {mode, settings.canonical(), std::to_string(kSteps)}),
                      {.with_stderr = true, .seconds = 200});
  const std::vector<std::string> lines = split(trim(python.read_all()), '\n');
  const std::string failure = python.failure();
  const auto reply = std::ranges::find_if(
      lines, [](const std::string& line) { return line.starts_with("{\"step_seconds\""); });
  if (reply == lines.end()) {
    const auto error = std::ranges::find_if(
        lines.rbegin(), lines.rend(),
        [](const std::string& line) { return line.find("Error: ") != std::string::npos; });
    return {.detail =
                "PyTorch did not run: " + (error == lines.rend() ? failure : error->substr(0, 200)),
            .skipped = true};
  }
  std::vector<double> seconds;
  for (const Config& step : parse_yaml(*reply, "the peer").at("step_seconds").as_list()) {
    seconds.push_back(step.as_number("step_seconds"));
  }
  std::ranges::sort(seconds);
  const double theirs = static_cast<double>(shape.tokens) / seconds[kSteps / 2];
  const double ratio = ours.tokens_per_second / theirs;
  return {.detail = fmt::format("posweep has {:.2f} times its speed: {} against {} tokens/s", ratio,
                                human_count(ours.tokens_per_second), human_count(theirs)),
          .figures = Config::map({{"ratio", Config::number(ratio)},
                                  {"pytorch_tokens_per_second", Config::number(theirs)}})};
}

}  // namespace

void check_speed(const DoctorContext& doctor) {
  for (const Shape& shape : shapes_for(doctor)) {
    doctor.attempt(shape.name(), [&] { return describe(shape.measure(doctor)); });
  }
}

void check_against_pytorch(const DoctorContext& doctor) {
  const auto compare = [&](const Shape& shape, const std::vector<std::string>& modes) {
    const Speed ours = shape.measure(doctor);
    open_device(doctor.spec().device_request(), doctor.resources);  // which gives our memory back
    for (const std::string& mode : modes) {
      doctor.attempt(fmt::format("{}, {}", shape.name(), mode),
                     [&] { return compare_with_peer(doctor, shape, mode, ours); });
    }
  };
  if (doctor.small) {
    compare({"100k", "rope", 128, 4096, 256}, {"eager", "compiled"});
    return;
  }
  // PyTorch holds all logits of a step, so this is about as many tokens as fit in 40 GB.
  compare({"125m", "rope", 1024, 32'768, kGpt2Vocabulary}, {"eager", "compiled"});
  for (const char* encoding : {"alibi", "t5", "kerple", "fox"}) {
    compare({"125m", encoding, 2048, 32'768, kGpt2Vocabulary}, {"compiled"});
  }
  compare({"1m", "rope", 256, 8192, 256}, {"eager", "graphs"});
}

}  // namespace posweep
