#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "datasets/formats/stream.h"

namespace posweep {

/// One HTTP request, whose body is read as it arrives. It follows redirects and never retries. A
/// fault that no retry would mend is a std::runtime_error.
class Transfer : public ByteSource {
 public:
  /// After the first read: the status line and headers of each redirect, then of the reply.
  std::vector<std::string> header_lines;
  /// After a read that gives 0: why the transfer broke off, or empty if it is complete.
  std::string failure;
};

/// Uses libcurl. In a build without it, this is an InputError.
std::unique_ptr<Transfer> start_http_transfer(const std::string& url, std::int64_t first_byte);

/// Uses huggingface_hub, which sends the user's login to the Hub alone.
std::unique_ptr<Transfer> start_hub_transfer(const std::string& url, std::int64_t first_byte);

}  // namespace posweep
