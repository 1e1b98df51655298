#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "datasets/formats/stream.h"
#include "support/errors.h"

namespace posweep {

/// The server no longer has the file of which a part has arrived.
class FileChanged : public InputError {
 public:
  using InputError::InputError;
};

struct HttpRequest {
  std::string url;
  std::string token;             // for the first host only, and for no message
  bool may_be_web_page = false;  // else one is an InputError
  std::int64_t offset = 0;       // of the first byte that is wanted
  std::string version;           // of the bytes before it
};

/// A file on a web server, fetched as it is read. Redirects are followed, and a broken transfer is
/// taken up where it stopped. A lasting failure is a std::runtime_error.
class HttpSource : public ByteSource {
 public:
  /// Of the whole file, once the server has said it; else 0.
  virtual std::int64_t total_bytes() const = 0;
  /// Once bytes have arrived: the file's ETag, or else its time and size.
  virtual std::string version() const = 0;
  /// The SHA-256 that the Hugging Face Hub announces for a large file; else empty.
  virtual std::string announced_sha256() const = 0;
};

/// In a build without libcurl, an InputError.
std::unique_ptr<HttpSource> open_url(const HttpRequest& request);

}  // namespace posweep
