#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "datasets/formats/stream.h"

namespace posweep {

/// A file on a web server, fetched as it is read. Redirects are followed, and a broken transfer is
/// taken up where it stopped. A lasting failure is a std::runtime_error.
class HttpSource : public ByteSource {
 public:
  /// Of the whole file, once the server has said it; else 0.
  virtual std::int64_t total_bytes() const = 0;
  /// The SHA-256 that the Hugging Face Hub announces for a large file; else empty.
  virtual std::string announced_sha256() const = 0;
};

/// Starts at byte `offset`. In a build without libcurl, an InputError.
std::unique_ptr<HttpSource> open_url(const std::string& url, std::int64_t offset);

}  // namespace posweep
