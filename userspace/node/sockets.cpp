#include "node/sockets.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "kernel/host.h"

namespace dnstrace {
namespace {

// Bounds the work on a node whose processes hold very many sockets.
constexpr size_t kMostListeners = 4096;
constexpr size_t kMostDescriptors = 20000;

// "0100007F:0035": each 32-bit word of the address in hexadecimal, as the machine stores it.
std::optional<Endpoint> parse_endpoint(std::string_view text) {
  constexpr size_t kDigits = 8;
  const size_t colon = text.find(':');
  if (colon != kDigits && colon != kDigits * 4) return std::nullopt;
  std::array<uint32_t, 4> words{};
  for (size_t i = 0; i < colon / kDigits; i++) {
    words[i] = parse_number<uint32_t>(text.substr(i * kDigits, kDigits), 16).value_or(0);
  }
  return Endpoint{Address::from_bytes({reinterpret_cast<const uint8_t*>(words.data()), colon / 2}),
                  parse_number<uint16_t>(text.substr(colon + 1), 16).value_or(0)};
}

void name_owners(std::map<std::string, Listener>& by_link, const std::vector<uint32_t>& pids) {
  size_t unnamed = by_link.size();
  size_t budget = kMostDescriptors;
  for (const uint32_t pid : pids) {
    if (unnamed == 0) return;
    const std::string folder = fmt::format("/proc/{}/fd/", pid);
    for (const std::string& descriptor : list_folder(folder)) {
      if (budget-- == 0) return;
      std::array<char, 64> link{};
      if (readlink((folder + descriptor).c_str(), link.data(), link.size() - 1) < 0) continue;
      const auto listener = by_link.find(link.data());
      if (listener == by_link.end() || !listener->second.process.empty()) continue;
      if (const auto name = read_file(fmt::format("/proc/{}/comm", pid)); name && name->size() > 1) {
        listener->second.process = name->substr(0, name->size() - 1);
        listener->second.pid = pid;
        listener->second.pid_is_global = in_first_pid_namespace();
        unnamed--;
      }
    }
  }
}

}  // namespace

std::string owner_of_socket(uint64_t inode, const std::vector<uint32_t>& pids) {
  std::map<std::string, Listener> by_link{{fmt::format("socket:[{}]", inode), {}}};
  name_owners(by_link, pids);
  return by_link.begin()->second.process;
}

void parse_socket_table(std::istream& file, Protocol protocol, std::map<std::string, Listener>& by_link) {
  constexpr size_t kLocal = 1;
  constexpr size_t kState = 3;
  constexpr size_t kInode = 9;
  const std::string_view listening = protocol == Protocol::tcp ? "0A" : "07";
  std::string line;
  std::getline(file, line);
  while (std::getline(file, line) && by_link.size() < kMostListeners) {
    const auto fields = split(line, " ");
    const auto endpoint = fields.size() > kInode ? parse_endpoint(fields[kLocal]) : std::nullopt;
    if (endpoint && fields[kState] == listening) {
      by_link.emplace(fmt::format("socket:[{}]", fields[kInode]), Listener{*endpoint});
    } else if (protocol == Protocol::tcp) {
      return;  // listeners come first
    }
  }
}

Result<std::vector<Listener>> read_listeners(const Netns& netns, Protocol protocol,
                                             const std::vector<uint32_t>& pids) {
  std::map<std::string, Listener> by_link;
  {
    const auto visit = NetnsVisit::enter(netns);
    if (!visit) return visit.error();
    // /proc is used because sock_diag would load kernel modules.
    for (const char* suffix : {"", "6"}) {
      std::ifstream file(fmt::format("/proc/thread-self/net/{}{}", name_of(protocol), suffix));
      parse_socket_table(file, protocol, by_link);
    }
  }
  name_owners(by_link, pids);
  std::vector<Listener> listeners;
  listeners.reserve(by_link.size());
  for (auto& [link, listener] : by_link) listeners.push_back(std::move(listener));
  std::sort(listeners.begin(), listeners.end(), [](const Listener& left, const Listener& right) {
    return std::tie(left.endpoint.port, left.endpoint.address) <
           std::tie(right.endpoint.port, right.endpoint.address);
  });
  return listeners;
}

}  // namespace dnstrace
