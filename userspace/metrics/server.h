// Serves one page at /metrics, and at /ready whether that page is fresh, from a thread of its own.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "base/result.h"
#include "base/time.h"
#include "model/address.h"

struct event_base;
struct evhttp;
struct evhttp_request;

namespace dnstrace {

class MetricsServer {
 public:
  // "127.0.0.1:9153", "[::1]:9153", "localhost:9153", or ":9153" for every IPv4 address.
  static std::optional<Endpoint> parse_address(std::string_view text);
  static Result<std::unique_ptr<MetricsServer>> start(const Endpoint& address);
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer();

  void publish(std::string page);

 private:
  MetricsServer();

  static void answer(evhttp_request* request, void* self);
  static void answer_readiness(evhttp_request* request, void* self);

  std::unique_ptr<event_base, void (*)(event_base*)> loop_;
  std::unique_ptr<evhttp, void (*)(evhttp*)> http_;
  std::atomic<bool> stopping_ = false;
  std::atomic<Time> published_at_ = Time::min();
  std::mutex mutex_;
  std::string page_;
  std::thread thread_;
};

}  // namespace dnstrace
