#include "metrics/server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>

#include <cerrno>

#include "base/threads.h"

namespace dnstrace {
namespace {

constexpr int kTimeoutSeconds = 5;
constexpr size_t kLargestRequest = 8192;
constexpr int kBacklog = 16;
// Longer than any verdict takes.
constexpr Duration kStaleAfter = 30s;
// Each connection takes a descriptor, and the tracer needs its own.
constexpr int kMostWaitingEvents = 128;
constexpr timeval kTurn{0, 100000};

}  // namespace

std::optional<Endpoint> MetricsServer::parse_address(std::string_view text) {
  const std::string_view port = text.substr(std::min(text.rfind(':'), text.size()));
  const std::string_view host = text.substr(0, text.size() - port.size());
  const auto address = Endpoint::parse(std::string(host.empty()          ? "0.0.0.0"
                                                   : host == "localhost" ? "127.0.0.1"
                                                                         : host)
                                           .append(port));
  return address && address->port != 0 ? address : std::nullopt;
}

MetricsServer::MetricsServer()
    : loop_(event_base_new(), event_base_free),
      http_(loop_ ? evhttp_new(loop_.get()) : nullptr, evhttp_free) {}

Result<std::unique_ptr<MetricsServer>> MetricsServer::start(const Endpoint& address) {
  std::unique_ptr<MetricsServer> server(new MetricsServer());
  sockaddr_storage storage{};
  int size = sizeof(storage);
  auto* place = reinterpret_cast<sockaddr*>(&storage);
  evutil_parse_sockaddr_port(address.to_string().c_str(), place, &size);
  evhttp* http = server->http_.get();
  event_base* loop = server->loop_.get();
  evconnlistener* listener =
      http == nullptr
          ? nullptr
          : evconnlistener_new_bind(loop, nullptr, nullptr,
                                    LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                    kBacklog, place, size);
  if (listener == nullptr) return system_error("cannot listen on " + address.to_string(), errno);
  evhttp_bind_listener(http, listener);
  evhttp_set_timeout(http, kTimeoutSeconds);
  evhttp_set_max_headers_size(http, kLargestRequest);
  evhttp_set_max_body_size(http, kLargestRequest);
  evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
  evhttp_set_cb(http, "/metrics", answer, server.get());
  evhttp_set_cb(http, "/ready", answer_readiness, server.get());
  server->thread_ = background_thread([loop, listener, &stopping = server->stopping_] {
    while (!stopping) {
      const bool is_full = event_base_get_num_events(loop, EVENT_BASE_COUNT_ADDED) > kMostWaitingEvents;
      is_full ? evconnlistener_disable(listener) : evconnlistener_enable(listener);
      // Wakes the loop, so that `stopping` is seen.
      const std::unique_ptr<event, void (*)(event*)> alarm(evtimer_new(
                                                               loop, [](int, short, void*) {}, nullptr),
                                                           event_free);
      evtimer_add(alarm.get(), &kTurn);
      event_base_loop(loop, EVLOOP_ONCE);
    }
  });
  return server;
}

MetricsServer::~MetricsServer() {
  stopping_ = true;
  if (thread_.joinable()) thread_.join();
}

void MetricsServer::publish(std::string page) {
  const std::lock_guard lock(mutex_);
  page_.swap(page);
  published_at_ = monotonic_now();
}

void MetricsServer::answer_readiness(evhttp_request* request, void* self) {
  const bool is_ready =
      static_cast<MetricsServer*>(self)->published_at_.load() > monotonic_now() - kStaleAfter;
  evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
  evhttp_send_reply(request, is_ready ? HTTP_OK : HTTP_SERVUNAVAIL, is_ready ? "OK" : "Not tracing", nullptr);
}

void MetricsServer::answer(evhttp_request* request, void* self) {
  MetricsServer& server = *static_cast<MetricsServer*>(self);
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
  evhttp_add_header(headers, "Connection", "close");
  const std::lock_guard lock(server.mutex_);
  evbuffer_add(evhttp_request_get_output_buffer(request), server.page_.data(), server.page_.size());
  evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
}

}  // namespace dnstrace
