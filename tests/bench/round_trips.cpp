// The benchmark's workload. One process holds both sockets, so that no scheduling comes between them.
// Usage: round_trips dns|other COUNT CLIENT_NETNS SERVER_NETNS ADDRESS
// Prints the CPU time of the round trips in nanoseconds, which holds the kernel's and the hooks' work on
// them.
#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "base/text.h"
#include "base/time.h"
#include "kernel/netns.h"

namespace dnstrace {
namespace {

constexpr uint16_t kDnsPort = 53;
constexpr uint16_t kOtherPort = 7000;
constexpr char kQuery[] = "\0\0\1\0\0\1\0\0\0\0\0\0\3web\4shop\3svc\7cluster\5local\0\0\1\0\1";

void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::_Exit(1);
}

Duration cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

NetnsVisit enter(const std::string& path) {
  const auto netns = Netns::open(path);
  require(static_cast<bool>(netns), path.c_str());
  auto visit = NetnsVisit::enter(*netns);
  require(static_cast<bool>(visit), "setns");
  return std::move(*visit);
}

UniqueFd open_socket(const sockaddr_in& address, int (*attach)(int, const sockaddr*, socklen_t)) {
  UniqueFd fd(socket(AF_INET, SOCK_DGRAM, 0));
  require(attach(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0, "socket");
  return fd;
}

void round_trip(int client, int server, uint16_t id) {
  std::array<char, 512> message{};
  std::copy(std::begin(kQuery), std::end(kQuery), message.begin());
  message[0] = static_cast<char>(id >> 8);
  message[1] = static_cast<char>(id);
  require(send(client, message.data(), sizeof(kQuery) - 1, 0) > 0, "send");
  sockaddr_in peer{};
  socklen_t peer_size = sizeof(peer);
  auto* from = reinterpret_cast<sockaddr*>(&peer);
  const ssize_t size = recvfrom(server, message.data(), message.size(), 0, from, &peer_size);
  message[2] = '\x81';
  require(size > 0 && sendto(server, message.data(), size, 0, from, peer_size) == size, "reply");
  require(recv(client, message.data(), message.size(), 0) == size, "recv");
}

int run(const std::vector<std::string>& arguments) {
  require(arguments.size() == 5, "usage");
  const bool dns = arguments[0] == "dns";
  const int count = parse_number<int>(arguments[1]).value_or(0);
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(dns ? kDnsPort : kOtherPort)};
  const UniqueFd server = [&] {
    const NetnsVisit visit = enter(arguments[3]);
    return open_socket(address, bind);
  }();
  const NetnsVisit visit = enter(arguments[2]);
  require(inet_pton(AF_INET, arguments[4].c_str(), &address.sin_addr) == 1, "address");
  const UniqueFd lasting = open_socket(address, connect);
  round_trip(lasting.get(), server.get(), 0);

  const Duration started = cpu_time();
  for (int i = 1; i <= count; i++) {
    round_trip(dns ? open_socket(address, connect).get() : lasting.get(), server.get(), i);
  }
  std::printf("%ld\n", (cpu_time() - started).count());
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
