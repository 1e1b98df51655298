#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "dist/world.h"
#include "encodings/python/source.h"
#include "launch/cli/command.h"
#include "launch/schedule/cpus.h"
#include "support/progress.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/device/choice.h"
#include "trainer/tools/benchmark.h"

namespace posweep {
namespace {

constexpr double kMebibyte = 1 << 20;

struct NamedShape {
  const char* name;
  const char* settings;
};

constexpr std::array kShapes = {
    NamedShape{"tiny", "{seq_len: 128, model: {layers: 2, width: 64, heads: 2}}"},
    NamedShape{"char", "{seq_len: 128, model: {layers: 3, width: 192}, vocabulary: 65}"},
    NamedShape{"long-alibi", "{seq_len: 2048, model: {layers: 4, width: 128}, encoding: alibi}"},
    NamedShape{"long-t5", "{seq_len: 2048, model: {layers: 4, width: 128}, encoding: t5}"},
    NamedShape{"vocab", "{seq_len: 256, model: {layers: 4, width: 128}, vocabulary: 50257}"},
};

struct Shape {
  std::string name;
  Config settings;
  std::int64_t vocabulary_size = 0;
};

Shape read_shape(const std::string& text) {
  std::vector<std::string> names = preset_names();
  std::optional<Config> given = find_preset(text);
  for (const NamedShape& shape : kShapes) {
    names.emplace_back(shape.name);
    given = text == shape.name ? parse_yaml(shape.settings, shape.name) : given;
  }
  // A CPU's shapes would time a GPU's launches, not its arithmetic.
  if (find_preset(text) && takes_gpu(DeviceChoice::automatic)) {
    given = gpu_shape(text, card_of(0).has_bf16());
    given->set("vocabulary", Config::integer(kGpt2Vocabulary));
  }
  Config settings = given ? *given : parse_yaml(text, "--shape");
  if (!settings.is_map()) {
    throw InputError(fmt::format("--shape takes settings in braces or a name, not {}; {}",
                                 quote(text), suggest(text, names)));
  }
  const std::int64_t vocabulary_size =
      Options(settings, "").integer("vocabulary", 256, Range::between(1, 1 << 30), "");
  settings.erase("vocabulary");
  PythonFiles files;
  settings = with_python_sources(settings, {}, files);
  return {text, Config::map({{"encoding", Config::text("rope")}}).merged_with(settings),
          vocabulary_size};
}

/// In the table's order, which has `none` first.
std::vector<Shape> with_each_encoding(const Shape& shape) {
  std::vector<Shape> shapes;
  for (const EncodingType& type : encoding_types()) {
    shapes.push_back(shape);
    shapes.back().name = type.name;
    const std::string entry =
        type.name == "hybrid" ? "{type: hybrid, parts: [learned, alibi]}" : type.name;
    shapes.back().settings.set("encoding", parse_yaml(entry, "--encodings"));
  }
  return shapes;
}

std::vector<Shape> chosen_shapes(const Invocation& given) {
  std::vector<Shape> shapes;
  for (const std::string& text : given.all("--shape")) {
    shapes.push_back(read_shape(text));
    read_run_spec(shapes.back().settings);
  }
  const bool gpu = shapes.empty() && takes_gpu(DeviceChoice::automatic);
  if (given.has("--encodings")) {
    if (shapes.size() > 1) {
      throw InputError("--encodings compares on one shape; give --shape once");
    }
    return with_each_encoding(shapes.empty()
                                  ? read_shape(gpu ? "125m" : "{seq_len: 512, model: {width: 128}}")
                                  : shapes[0]);
  }
  if (gpu) {
    return {read_shape("10m"), read_shape("125m"), read_shape("350m")};
  }
  for (std::size_t i = 0; !given.has("--shape") && i < kShapes.size(); ++i) {
    shapes.push_back(read_shape(kShapes.at(i).name));
  }
  return shapes;
}

Config to_json(const std::string& shape, const Speed& speed, double matrix_rate) {
  std::vector<Config> seconds;
  std::ranges::transform(speed.step_seconds, std::back_inserter(seconds), Config::number);
  return Config::map({{"shape", Config::text(shape)},
                      {"tokens_per_second", Config::number(speed.tokens_per_second)},
                      {"step_seconds", Config::list(seconds)},
                      {"matrix_gflops", Config::number(matrix_rate / 1e9)},
                      {"flops_per_token", Config::number(speed.flops_per_token)},
                      {"peak_mib", Config::number(speed.peak_bytes / kMebibyte)},
                      {"estimated_mib", Config::number(speed.estimated_bytes / kMebibyte)},
                      {"mfu", speed.mfu ? Config::number(*speed.mfu) : Config()},
                      {"execution", speed.execution}});
}

/// The median of three turns, since a machine's speed drifts. `first` has the first of `shape`.
double speed_ratio(const auto& measure, const Speed& first, const Shape& shape, const Shape& base) {
  std::array<double, 3> ratios{};
  for (std::size_t turn = 0; turn < ratios.size(); ++turn) {
    const double speed = turn == 0 ? first.tokens_per_second : measure(shape).tokens_per_second;
    ratios.at(turn) = speed / measure(base).tokens_per_second;
  }
  std::ranges::sort(ratios);
  return ratios[1];
}

int bench(const Invocation& given) {
  const std::vector<Shape> shapes = chosen_shapes(given);
  if (given.has("--profile") && shapes.size() != 1) {
    throw InputError("--profile traces one shape; give --shape once");
  }
  const std::int64_t steps = given.integer("--steps", 7, Range::at_least(1));
  const auto world = open_world();
  if (reject_world(*world)) {
    return kExitBadInput;
  }
  const Resources resources = share_hosts(*world, given.threads());
  std::vector<std::vector<std::string>> table = {
      {"shape", "tokens/s", "GFLOP/s", "of the matrix rate", "peak MiB"}};
  if (given.has("--encodings")) {
    table[0].emplace_back("speed over none");
  }
  table[0].emplace_back("MFU");
  std::map<std::string, double> matrix_rates;  // by device and precision
  const auto measure = [&](const Shape& shape) {
    return measure_speed(shape.settings, shape.vocabulary_size, steps, resources, *world,
                         given.text("--profile"));
  };
  for (const Shape& shape : shapes) {
    Speed speed;
    try {
      speed = measure(shape);
    } catch (const InputError& error) {
      if (!given.has("--encodings")) {
        throw;
      }
      say(fmt::format("{} is left out: {}", shape.name, error.what()));
      continue;
    }
    const bool compared = given.has("--encodings") && &shape != shapes.data();
    const double over_none = compared ? speed_ratio(measure, speed, shape, shapes[0]) : 1;
    const RunSpec spec = read_run_spec(shape.settings);
    double& matrix_rate = matrix_rates[spec.resolved.at("device").scalar() +
                                       spec.resolved.at("train").at("precision").scalar()];
    if (matrix_rate == 0) {
      matrix_rate = measure_matrix_rate(spec, resources, /*small=*/!speed.gpu);
      world->sum({&matrix_rate, 1});
    }
    const double flops = speed.tokens_per_second * speed.flops_per_token;
    table.push_back({shape.name, fmt::format("{:.0f}", speed.tokens_per_second),
                     fmt::format("{:.1f}", flops / 1e9),
                     fmt::format("{:.0f}% of {:.0f}", 100 * flops / matrix_rate, matrix_rate / 1e9),
                     fmt::format("{:.0f}", speed.peak_bytes / kMebibyte)});
    if (given.has("--encodings")) {
      table.back().push_back(fmt::format("{:.2f}", over_none));
    }
    table.back().push_back(speed.mfu ? fmt::format("{:.1f}%", 100 * *speed.mfu) : "-");
    if (given.has("--json") && world->rank() == 0) {
      Config row = to_json(shape.name, speed, matrix_rate);
      if (given.has("--encodings")) {
        row.set("encoding", Config::text(shape.name));
        row.set("relative_speed", Config::number(over_none));
      }
      fmt::print("{}\n", row.canonical());
    }
  }
  if (!given.has("--json") && world->rank() == 0) {
    fmt::print("{}", text_table(table));
  }
  return kExitDone;
}

}  // namespace

Command bench_command() {
  return {
      .name = "bench",
      .summary =
          "Measure training speed and memory on this machine; under mpirun, of one run on all "
          "ranks",
      .arguments =
          {{.name = "--shape",
            .value_name = "SHAPE",
            .help =
                "tiny, char, long-alibi, long-t5 or vocab (all five; on a GPU 10m, 125m and 350m); "
                "a size preset; or a run's settings, as in '{seq_len: 512, vocabulary: 50257, "
                "encoding: t5, model: {width: 256}}'",
            .repeatable = true},
           {.name = "--steps",
            .value_name = "N",
            .help = "Steps to time, after two of warm-up (7)"},
           {.name = "--threads",
            .value_name = "N",
            .help = "Threads per rank (its share of the cores)"},
           {.name = "--encodings",
            .help = "Compare every encoding with none on one shape, in three turns each"},
           {.name = "--profile",
            .value_name = "FILE",
            .help = "Trace two more steps with PyTorch's profiler, in Chrome's format"},
           {.name = "--json", .help = "Print a line of JSON per shape"}},
      .run = bench};
}

}  // namespace posweep
