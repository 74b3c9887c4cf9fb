// The files of pods, runtimes and the kubelet.
#include <unistd.h>
#include "model/resolv_conf.h"
#include "node/pods/kubelet_config.h"
#include "node/pods/runtime_files.h"

#include "options/cluster_file.h"
#include "target.h"

namespace dnstrace::fuzz {
namespace {

void require_pod_name(const Sandbox& sandbox) {
  require(sandbox.pod.empty() || split(sandbox.pod, "/").size() == 2);
}

void resolv_conf(std::string_view input) {
  const ResolvConf conf = ResolvConf::parse(input, "file");
  require(conf.servers.size() <= 3);
  require(!conf.names_to_try(conf.cluster_domain()).empty());
}

void runtime_json(std::string_view input) {
  const auto result = parse_cni_result(input);
  const auto bundle = parse_bundle(input);
  require(!result == !bundle);
  if (!result) return;
  require_pod_name(*result);
  require_pod_name(*bundle);
}

void pod_paths(std::string_view input) {
  require_pod_name(parse_log_name(input));
  const Sandbox owner = parse_cgroups(input);
  require_harmless(owner.uid + owner.id);
}

void kubelet(std::string_view input) {
  ClusterDns file;
  require(parse_kubelet_config(input, file) || file.addresses.empty());
  ClusterDns flags;
  require(parse_kubelet_flags(words_of_flags(input), flags) || flags.addresses.empty());
}

void cluster_file(std::string_view input) {
  const UniqueFd file = file_holding(input);
  lseek(file.get(), 0, SEEK_SET);
  const auto names = read_cluster_names(file.get());
  if (names) require(names->with_names(input).size() >= input.size());
}

const Target kClusterFile("cluster-file", 2000, cluster_file);
const Target kResolvConf("resolv-conf", 5000, resolv_conf);
const Target kRuntimeJson("runtime-json", 2000, runtime_json);
const Target kPodPaths("pod-paths", 5000, pod_paths);
const Target kKubelet("kubelet", 2000, kubelet);

}  // namespace
}  // namespace dnstrace::fuzz
