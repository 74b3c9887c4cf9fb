// What `dnstrace check` tries, and how it went.
#pragma once

#include <algorithm>

#include "model/summary.h"

namespace dnstrace {

struct Check {
  // A `dependency` is a connection from a DNS pod to the API server. It is evidence, and has no result.
  enum class Role : uint8_t { server, backend, probe, dependency };

  std::string from;  // "pod shop/cart", "the node"
  NetnsId netns = 0;
  std::string pod;
  bool sampled = false;  // nobody asked for this pod, so its NetworkPolicy may be meant

  Role role = Role::server;
  Party target;
  std::string scope;  // the device of a link-local address
  Protocol protocol = Protocol::udp;

  std::string subject;             // the name as it was given, or what it stands for
  std::vector<std::string> names;  // asked in turn, until one exists
  bool name_must_exist = false;
  // Set if the pod's resolv.conf names none of the cluster's DNS addresses, to one that it should.
  std::optional<Address> bypassed_dns;

  bool is_query() const { return role == Role::server || role == Role::backend; }
};

struct CheckResult {
  enum class Status : uint8_t { passed, warning, failed };

  Check check;
  Exchange exchange;
  std::vector<Address> addresses;  // in the answer

  Status status() const {
    return !exchange.failed() ? Status::passed : exchange.ignored ? Status::warning : Status::failed;
  }
};

struct CheckReport {
  std::string node;
  std::vector<std::string> data_path;
  bool traced = false;
  bool inconclusive = false;       // finding no failure proves little
  std::vector<std::string> notes;  // what was done another way, or left out
  std::vector<CheckResult> results;
  std::vector<Exchange> related;  // others' failures, which lie behind those of the checks
  Summary summary;
  Time end{};

  size_t count(CheckResult::Status status) const {
    return std::count_if(results.begin(), results.end(),
                         [&](const CheckResult& each) { return each.status() == status; });
  }
};

}  // namespace dnstrace
