#include "launch/sweep/variants.h"

#include "launch/sweep/axes.h"
#include "launch/sweep/defaults.h"
#include "launch/sweep/overrides.h"
#include "support/options.h"

namespace posweep {
namespace {

Config as_encoding(const Config& variant) {
  if (!variant.is_map()) {
    return variant;
  }
  Options options(variant, "a variant");
  for (const char* key : kSections) {
    options.take(key, "");
  }
  for (const char* key : {"name", "seeds", "continues"}) {
    options.take(key, "");
  }
  const Config* encoding = options.take("encoding", "");
  options.finish();
  Config entry = encoding_as_map(encoding == nullptr ? Config::text("rope") : *encoding);
  if (entry.find("type") == nullptr) {
    options.reject("encoding", "must be one encoding, as in rope or {type: rope, base: 500000}");
  }
  Config rest = variant;
  rest.erase("encoding");
  return entry.merged_with(rest).located(variant.where());
}

}  // namespace

Config with_variants_as_encodings(Config file) {
  const Config* variants = file.find("variants");
  if (variants == nullptr) {
    return file;
  }
  if (file.find("encodings") != nullptr) {
    throw InputError(
        variants->where(),
        "variants takes the place of encodings; keep one, and give each variant its encoding");
  }
  std::vector<Config> entries = filled_list(*variants, "variants");
  for (Config& entry : entries) {
    entry = as_encoding(entry);
  }
  file.set("encodings", Config::list(entries).located(variants->where()));
  file.erase("variants");
  return file;
}

}  // namespace posweep
