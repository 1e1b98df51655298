#include <curl/curl.h>

#include <array>
#include <cstdlib>
#include <stdexcept>

#include "datasets/download/transfer.h"

namespace posweep {
namespace {

constexpr long kTimeoutSeconds = 30;

/// It uses libcurl's multi interface, which lets the reader set the pace and stop early.
class HttpTransfer final : public Transfer {
 public:
  HttpTransfer(const std::string& url, std::int64_t first_byte) : url_(url) {
    set(CURLOPT_URL, url.c_str());
    if (first_byte > 0) {
      set(CURLOPT_RANGE, (std::to_string(first_byte) + "-").c_str());
    }
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    set(CURLOPT_PROTOCOLS_STR, "http,https");
#else
    set(CURLOPT_PROTOCOLS, static_cast<long>(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    set(CURLOPT_USERAGENT, "posweep");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);  // A proxy's answer is not the host's.
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kTimeoutSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kTimeoutSeconds);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      if (const char* certificates = std::getenv(variable)) {
        set(CURLOPT_CAINFO, certificates);
      }
    }
    curl_multi_add_handle(multi_.get(), easy_.get());
  }
  HttpTransfer(const HttpTransfer&) = delete;
  HttpTransfer& operator=(const HttpTransfer&) = delete;
  ~HttpTransfer() override { curl_multi_remove_handle(multi_.get(), easy_.get()); }

  std::size_t read(char* data, std::size_t capacity) override {
    while (arrived_.empty() && running_ > 0) {
      if (const CURLMcode code = curl_multi_perform(multi_.get(), &running_); code != CURLM_OK) {
        fail(curl_multi_strerror(code));
      }
      if (running_ == 0) {
        note_result();
      } else if (arrived_.empty()) {
        curl_multi_poll(multi_.get(), nullptr, 0, /*timeout_ms=*/1000, nullptr);
      }
    }
    const std::size_t count = arrived_.copy(data, capacity);
    arrived_.erase(0, count);
    return count;
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  void note_result() {
    int queued = 0;
    const CURLMsg* done = curl_multi_info_read(multi_.get(), &queued);
    const CURLcode result = done == nullptr ? CURLE_FAILED_INIT : done->data.result;
    if (result != CURLE_OK) {
      failure = error_[0] == '\0' ? curl_easy_strerror(result) : error_.data();
    }
    if (result == CURLE_TOO_MANY_REDIRECTS || result == CURLE_UNSUPPORTED_PROTOCOL ||
        result == CURLE_URL_MALFORMAT || result == CURLE_PEER_FAILED_VERIFICATION) {
      fail(failure);
    }
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error("cannot download " + url_ + ": " + cause);
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    static_cast<HttpTransfer*>(self)->arrived_.append(data, size);
    return size;
  }

  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    static_cast<HttpTransfer*>(self)->header_lines.emplace_back(data, size);
    return size;
  }

  std::string url_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::string arrived_;
  int running_ = 1;
};

}  // namespace

std::unique_ptr<Transfer> start_http_transfer(const std::string& url, std::int64_t first_byte) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  return std::make_unique<HttpTransfer>(url, first_byte);
}

}  // namespace posweep
