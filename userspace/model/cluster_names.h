// The names of the whole cluster's pods, Services and nodes, from --cluster-file.
#pragma once

#include <set>

#include "model/exchange.h"

namespace dnstrace {

class ClusterNames {
 public:
  enum class Owner : uint8_t { pod, service, node };

  // `name` is "NS/NAME", but for a node.
  void add(Owner owner, const std::string& name, const std::vector<Address>& addresses);
  // Call it after the last add().
  void seal();

  size_t size() const { return entries_.size() + services_.size(); }
  // Empty if nothing of that kind has the address, or if two claim it.
  std::string_view name_at(const Address& address, Owner owner) const;
  // Every Service's "NS/NAME", the headless ones' too.
  const std::set<std::string>& services() const { return services_; }

  // Those whose "NS/NAME" fits.
  std::vector<std::string> pods_matching(const std::string& glob) const;

  // Names the ends that the node could not.
  void name_ends(Exchange& exchange) const;
  // Also follows the addresses in its explanation with their owners.
  void name(Exchange& exchange) const;
  // The text, with the owner after the first mention of each address, unless it names that owner already. The
  // pods of `ends` go before those of the file.
  std::string with_names(std::string_view text, const std::vector<const Party*>& ends = {}) const;

 private:
  struct Entry {
    Address address;
    Owner owner = Owner::pod;
    std::string name;
  };

  const Entry* find(const Address& address) const;

  std::vector<Entry> entries_;  // by address, once sealed
  std::set<std::string> services_;
};

}  // namespace dnstrace
