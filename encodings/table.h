#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/config.h"
#include "support/options.h"

namespace posweep {

class Encoding;
class ParameterScope;

/// The model that an encoding is to serve.
struct ModelShape {
  std::int64_t layers = 1;
  std::int64_t width = 64;
  std::int64_t heads = 4;
  std::int64_t train_length = 128;
  bool causal = true;
  bool sinks = false;
  std::int64_t kv_heads = heads;
  bool document_mask = false;
  std::int64_t window = 0;  // of attention; 0 for none
  /// Further windows that the encoding will be evaluated on, where they are known.
  std::vector<std::int64_t> eval_lengths = {};
  double token_scale = 1;  // the standard deviation of a token's embedding at the start
  std::int64_t head_width = width / heads;
};

/// What an encoding's reader is given. It asks `options` for each of its keys, refuses what cannot
/// work with `shape`, and declares its parameters in `parameters`. It does no arithmetic on
/// tensors: a sweep is checked and planned by calling every reader, on any machine.
struct EncodingSetup {
  Options& options;
  const ModelShape& shape;
  const ParameterScope& parameters;
};

/// The position ids that an encoding can take from a dataset.
struct PositionIdLimits {
  std::int64_t largest = 0;
  std::int64_t streams = 0;  // exactly so many; 0 for any number
};

struct EncodingType {
  std::string name;
  std::string summary;
  std::function<std::unique_ptr<Encoding>(const EncodingSetup&)> read;
  /// Raise it after any edit that changes results. Unless it is 0, a run's id hashes it.
  std::int64_t revision = 0;
};

/// A row for each file in types/, with `none` first. Only tests change it, to add a faulty type.
std::vector<EncodingType>& encoding_types();

/// Ignores case. An unknown name is an InputError that suggests the nearest.
const EncodingType& find_encoding(const Config& name);

}  // namespace posweep
