// Classic tc filters, for kernels without tcx. They outlive a killed process, so each names its owner.
#pragma once

#include <map>
#include <set>

#include "kernel/netlink.h"

namespace dnstrace {

class Clsact {
 public:
  enum class Qdisc : uint8_t { none, clsact, ingress };
  // Where this tracer's filters stand among other programs'.
  enum class Place : uint8_t {
    first,
    behind,     // one that they cannot join runs earlier
    displaced,  // they have gone, or would run earlier if they were attached again
  };

  static Result<Clsact> open(const Netns& netns);

  // By ifindex, for the devices that have one.
  Result<std::map<uint32_t, Qdisc>> qdiscs();
  // The devices whose qdiscs or filters have changed since the last call. After an error, any may have.
  Result<std::set<uint32_t>> take_changed_devices();
  Result<Place> place_on(uint32_t ifindex);
  Status attach(uint32_t ifindex, bool create_qdisc, int ingress_program, int egress_program);
  // Removes this tracer's filters, and the qdisc if a tracer made it and nothing else uses it.
  void detach(uint32_t ifindex);
  // Does the same for tracers that were killed, on every device.
  void clear_leftovers();

 private:
  struct Filter {
    uint32_t parent = 0;
    uint32_t handle = 0;
    uint32_t priority = 0;
    uint32_t chain = 0;
    bool can_share = false;  // its priority would take a tracer's filter too
    std::string owner;       // empty for another program's filter
    bool owns_qdisc = false;
  };

  Clsact(const Netns& netns, Netlink netlink, UniqueFd presence, uint32_t token)
      : netns_(&netns),
        netlink_(std::move(netlink)),

        presence_(std::move(presence)),
        token_(token) {}

  Result<std::vector<Filter>> filters_of(uint32_t ifindex);
  Status add_filter(uint32_t ifindex, uint32_t parent, int program, bool owns_qdisc,
                    const std::vector<Filter>& others);
  void remove(uint32_t ifindex, const std::function<bool(const Filter&)>& is_unwanted, bool made_qdisc);

  const Netns* netns_;
  Netlink netlink_;
  std::optional<Netlink> notifications_;
  UniqueFd presence_;  // an abstract socket named after the token, which the kernel closes when we die
  uint32_t token_;
};

}  // namespace dnstrace
