// The benchmark's workload. One process holds both sockets, so that no scheduling comes between them.
// Usage: round_trips dns|other|busy|failing|bulk COUNT CLIENT_NETNS SERVER_NETNS ADDRESS
// Prints the CPU time of the turns in nanoseconds, which holds the kernel's and the hooks' work on them.
#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>

#include "base/text.h"
#include "base/time.h"
#include "kernel/netns.h"

namespace dnstrace {
namespace {

constexpr uint16_t kDnsPort = 53;
constexpr uint16_t kOtherPort = 7000;
constexpr int kHeldQueries = 20;
constexpr char kQuery[] = "\0\0\1\0\0\1\0\0\0\0\0\0\3web\4shop\3svc\7cluster\5local\0\0\1\0\1";

void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::_Exit(1);
}

Duration cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return to_duration(time);
}

NetnsVisit enter(const std::string& path) {
  const auto netns = Netns::open(path);
  require(static_cast<bool>(netns), path.c_str());
  auto visit = NetnsVisit::enter(*netns);
  require(static_cast<bool>(visit), "setns");
  return std::move(*visit);
}

UniqueFd open_socket(const sockaddr_in& address, int (*attach)(int, const sockaddr*, socklen_t),
                     int type = SOCK_DGRAM) {
  UniqueFd fd(socket(AF_INET, type, 0));
  const int yes = 1;
  if (type == SOCK_STREAM) setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  require(attach(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0, "socket");
  return fd;
}

void ask(int client, uint16_t id) {
  std::array<char, sizeof(kQuery)> message{};
  std::copy(std::begin(kQuery), std::end(kQuery), message.begin());
  message[0] = static_cast<char>(id >> 8);
  message[1] = static_cast<char>(id);
  require(send(client, message.data(), message.size() - 1, 0) > 0, "send");
}

void answer(int server, int client) {
  std::array<char, 512> message{};
  sockaddr_in peer{};
  socklen_t peer_size = sizeof(peer);
  auto* from = reinterpret_cast<sockaddr*>(&peer);
  const ssize_t size = recvfrom(server, message.data(), message.size(), 0, from, &peer_size);
  message[2] = '\x81';
  require(size > 0 && sendto(server, message.data(), size, 0, from, peer_size) == size, "reply");
  require(recv(client, message.data(), message.size(), 0) == size, "recv");
}

Duration time_turns(int count, const std::function<void(uint16_t)>& turn) {
  turn(0);
  const Duration started = cpu_time();
  for (int i = 1; i <= count; i++) turn(i);
  return cpu_time() - started;
}

struct Ends {
  std::string server_netns;
  in_addr address{};

  UniqueFd server(uint16_t port, int type = SOCK_DGRAM) const {
    const NetnsVisit visit = enter(server_netns);
    return open_socket({.sin_family = AF_INET, .sin_port = htons(port)}, bind, type);
  }
  UniqueFd client(uint16_t port, int type = SOCK_DGRAM) const {
    return open_socket({AF_INET, htons(port), address}, connect, type);
  }
};

Duration queries(const Ends& ends, int count, bool answered) {
  const UniqueFd server = ends.server(kDnsPort);
  return time_turns(count, [&](uint16_t id) {
    const UniqueFd client = ends.client(kDnsPort);
    ask(client.get(), id);
    if (answered) answer(server.get(), client.get());
  });
}

Duration other_datagrams(const Ends& ends, int count, int held_queries) {
  const UniqueFd dns_server = ends.server(kDnsPort);
  const UniqueFd dns_client = ends.client(kDnsPort);
  const UniqueFd server = ends.server(kOtherPort);
  const UniqueFd client = ends.client(kOtherPort);
  for (int i = 0; i < held_queries; i++) ask(dns_client.get(), i);
  const Duration used = time_turns(count, [&](uint16_t id) {
    ask(client.get(), id);
    answer(server.get(), client.get());
  });
  for (int i = 0; i < held_queries; i++) answer(dns_server.get(), dns_client.get());
  return used;
}

Duration bulk(const Ends& ends, int count) {
  const UniqueFd listener = ends.server(kOtherPort, SOCK_STREAM);
  require(listen(listener.get(), 1) == 0, "listen");
  const UniqueFd client = ends.client(kOtherPort, SOCK_STREAM);
  const UniqueFd server(accept(listener.get(), nullptr, nullptr));
  std::vector<char> block(65536);
  const auto size = static_cast<ssize_t>(block.size());
  return time_turns(count, [&](uint16_t) {
    require(send(client.get(), block.data(), block.size(), 0) == size, "send");
    // Discarded and not copied, since emulation counts each byte of a copy as an instruction.
    require(recv(server.get(), block.data(), block.size(), MSG_WAITALL | MSG_TRUNC) == size, "recv");
  });
}

int run(const std::vector<std::string>& arguments) {
  require(arguments.size() == 5, "usage");
  const std::string& workload = arguments[0];
  const int count = parse_number<int>(arguments[1]).value_or(0);
  Ends ends{arguments[3]};
  require(inet_pton(AF_INET, arguments[4].c_str(), &ends.address) == 1, "address");
  const NetnsVisit visit = enter(arguments[2]);
  const Duration used = workload == "bulk" ? bulk(ends, count)
                        : workload == "dns" || workload == "failing"
                            ? queries(ends, count, workload == "dns")
                            : other_datagrams(ends, count, workload == "busy" ? kHeldQueries : 0);
  std::printf("%ld\n", used.count());
  return 0;
}

}  // namespace
}  // namespace dnstrace

int main(int argc, char** argv) try {
  return dnstrace::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
