// What answers say about how pods resolve names. None of it is a failure, since nothing was lost.
#pragma once

#include <map>
#include <set>

#include "diagnose/diagnosis.h"

namespace dnstrace {

// A name of the form SERVICE.NAMESPACE.svc.DOMAIN.
struct ServiceName {
  std::string_view service;
  std::string_view pod_namespace;
  std::string_view domain;

  static std::optional<ServiceName> parse(std::string_view name);
};

// "redis.cache exists", for a Service that is in those namespaces.
std::string where_service_is(std::string_view service, std::vector<std::string> namespaces);

class NameAdvisor {
 public:
  explicit NameAdvisor(Knowledge& knowledge) : knowledge_(knowledge) {}

  void add(const Exchange& exchange);
  std::vector<std::string> advice(Time now) const;

 private:
  // One that got NXDOMAIN.
  struct Miss {
    Party client;
    Address server;
    bool asked_cluster_dns = false;
  };
  struct Wildcard {
    std::string client;
    std::string name;  // that was searched for
    std::string address;
    bool is_shown = false;
  };

  void refresh_cluster(Time now);
  void note_miss(const Exchange& exchange, const std::string& name);
  void note_answer(const Exchange& exchange);
  // What kind of mistake it is, and the advice; nothing if the miss was in order.
  std::optional<std::pair<int, std::string>> about(const std::string& name, const Miss& miss, Time now) const;

  Knowledge& knowledge_;
  ClusterDns cluster_;
  std::string suffix_;  // the cluster's domain, after a dot
  Time cluster_read_at_ = Time::min();
  bool domain_has_answered_ = false;
  std::map<std::string, Miss> misses_;                   // by name
  std::map<Address, std::array<std::string, 2>> stems_;  // the names that each client searched for last
  std::map<std::string, Wildcard> wildcards_;            // by search domain
};

// Its pod, or else its address.
std::string pod_or_address(const Party& party);

}  // namespace dnstrace
