#include "node/topology.h"

#include <linux/netlink.h>

#include <algorithm>
#include <iterator>

#include "node/rtnetlink.h"

namespace dnstrace {
namespace {

// An uplink bridge holds pods and the way out alike. The way out leads to a switch or to the gateway.
bool looks_like_pod(const Netns& peer, const std::set<Address>& gateways) {
  const auto links = read_links(peer);
  const auto addresses = read_addresses(peer);
  return links && addresses &&
         std::none_of(links->begin(), links->end(), [](const Link& link) { return link.master != 0; }) &&
         std::none_of(addresses->begin(), addresses->end(),
                      [&](const Address& own) { return gateways.contains(own); });
}

}  // namespace

bool stays_in_kernel(const Link& link) {
  return link.is_pair() || link.kind == "loopback" || link.kind == "bridge" || link.kind == "dummy" ||
         link.kind == "ifb" || link.kind == "openvswitch";
}

Status Topology::refresh(const Netns& node, Namespaces& namespaces) {
  const Time now = monotonic_now();
  auto current = read_links(node);
  if (!current) return current.error();
  const auto routes = read_routes(node);
  if (!routes) return routes.error();
  auto netlink = Netlink::open(node, NETLINK_ROUTE);
  if (!netlink) return netlink.error();
  std::erase_if(appeared, [&](const auto& entry) { return find_link(*current, entry.first) == nullptr; });
  for (const Link& link : *current) {
    if (!links.empty() && find_link(links, link.ifindex) == nullptr) appeared[link.ifindex] = now;
  }
  links = std::move(*current);
  read_at = now;

  std::set<Address> gateways;
  for (const Route& route : *routes) {
    // A default route in another table may serve one pod, or a proxy.
    if (route.prefix.length != 0 || route.type != Route::Type::unicast || route.table != kMainTable) continue;
    for (const Route::NextHop& hop : route.next_hops) {
      uplinks.insert(hop.device);
      gateways.insert(hop.gateway);
    }
  }

  std::map<int32_t, std::vector<const Link*>> links_by_peer;
  for (const Link& link : links) {
    if (!link.is_pair() || !link.peer_nsid) continue;
    links_by_peer[*link.peer_nsid].push_back(&link);
    if (uplinks.contains(link.ifindex)) exits.insert(link.ifindex);
  }
  const auto& present = namespaces.all(now);
  // An open file may keep a namespace that no look finds, and its veth then shows that it is still there.
  std::erase_if(pods, [&, seen_at = monotonic_now()](const auto& pod) {
    if (!present.contains(pod.first) && find_link(links, pod.second) != nullptr) return false;
    unplugged[pod.first] = seen_at;
    return true;
  });
  for (const auto& [id, entry] : present) {
    const auto peer = Netns::open(entry.path);
    const auto nsid =
        peer && peer->inode() == id && id != node.inode() ? read_nsid(*netlink, *peer) : std::nullopt;
    if (!nsid || !links_by_peer.contains(*nsid)) continue;
    const std::vector<const Link*>& joining = links_by_peer[*nsid];
    const bool outside = std::any_of(joining.begin(), joining.end(), [&](const Link* link) {
      return uplinks.contains(link->ifindex) ||
             (uplinks.contains(link->master) && !looks_like_pod(*peer, gateways));
    });
    if (!outside) pods[id] = joining.front()->ifindex;
    for (const Link* link : joining) {
      if (outside) exits.insert(link->ifindex);
    }
  }
  std::erase_if(unplugged,
                [&](const auto& pod) { return pods.contains(pod.first) || now - pod.second > 1min; });
  return {};
}

// A plugin deletes a pod's veth before its namespace goes, and its last events may still be in the ring.
bool Topology::had_pod(NetnsId netns, Time time) const {
  if (pods.contains(netns)) return true;
  const auto gone = unplugged.find(netns);
  return gone != unplugged.end() && time <= gone->second;
}

std::vector<Link> Topology::traced_links() const {
  std::vector<Link> traced;
  std::copy_if(links.begin(), links.end(), std::back_inserter(traced), [&](const Link& link) {
    return link.up && (link.kind == "veth" || link.is_tunnel() || uplinks.contains(link.ifindex));
  });
  return traced;
}

}  // namespace dnstrace
