#include "diagnose/evidence/resolver.h"

#include <fmt/core.h>

namespace dnstrace {

std::string dns_policy_fix(bool on_host_network) {
  return fmt::format("set the pod's dnsPolicy to ClusterFirst{}", on_host_network ? "WithHostNet" : "");
}

Finding WrongNameserver::finding(std::string_view consequence) const {
  const std::string own = asked.to_string();
  const std::string wanted = cluster_dns.to_string();
  return {
      .cause = "wrong-nameserver",
      .confidence = Confidence::inferred,
      .explanation = fmt::format("the resolv.conf of pod {} names {}{}, and not the cluster's DNS at {}; {}",
                                 pod, own, is_nodes ? ", as the node's does" : "", wanted, consequence),
      .confirm = "dnstrace pods",
      .fix = dns_policy_fix(on_host_network),
      .evidence = {{"resolver", {{"pod", pod}, {"nameserver", own}, {"cluster_dns", wanted}}}}};
}

}  // namespace dnstrace
