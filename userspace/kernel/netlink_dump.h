// Reads one of the kernel's lists over netlink.
#pragma once

#include <cerrno>
#include <vector>

#include "kernel/netlink.h"

namespace dnstrace {

// A dump is cut short when the list changes under it, which is common while pods start.
template <typename Item>
Result<std::vector<Item>> dump_all(const Netns& netns, int protocol, NetlinkRequest request,
                                   std::optional<Item> (*parse)(const NetlinkMessage&)) {
  constexpr int kAttempts = 5;
  auto netlink = Netlink::open(netns, protocol);
  if (!netlink) return netlink.error();
  for (int attempt = 1;; attempt++) {
    std::vector<Item> items;
    const Status status = netlink->ask(request, [&](const NetlinkMessage& message) {
      if (std::optional<Item> item = parse(message)) items.push_back(std::move(*item));
    });
    if (status) return items;
    if (status.error().code != EINTR || attempt == kAttempts) return status.error();
  }
}

}  // namespace dnstrace
