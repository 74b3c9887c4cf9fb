// The files of pods, runtimes and the kubelet.
#include <gmock/gmock.h>

#include "model/resolv_conf.h"
#include "node/pods/kubelet_config.h"
#include "node/pods/runtime_files.h"
#include "samples.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kUid = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
const std::string kId(64, 'c');

TEST(ResolvConf, ReadsUntidyFiles) {
  const ResolvConf conf = ResolvConf::parse(
      "# nameserver 10.0.0.1\r\nnameserver\t10.0.0.2 # ours\r\n;x\nsearch a. b\r\nnameserver fe80::1%eth0",
      "f");
  ASSERT_EQ(conf.servers.size(), 2);
  EXPECT_EQ(conf.servers[0].to_string() + " " + conf.servers[1].to_string(), "10.0.0.2 fe80::1%eth0");
  EXPECT_THAT(conf.search, ElementsAre("a", "b"));
  EXPECT_THAT(conf.problems, IsEmpty());
}

TEST(ResolvConf, NamesTheFileOfALineThatCannotBeUsed) {
  for (const char* text :
       {"nameserver oops", "nameserver", "nameserver 10.0.0.1:53", "options ndots:x", "\xff\xfe"}) {
    const ResolvConf conf = ResolvConf::parse(text, "/etc/odd");
    EXPECT_THAT(conf.servers, IsEmpty());
    EXPECT_THAT(conf.problems, ElementsAre(HasSubstr("/etc/odd"))) << text;
  }
}

TEST(ResolvConf, TakesALineThatOnlyMuslDoesAndSaysSo) {
  const ResolvConf conf = ResolvConf::parse("nameserver 10.0.0.1\r\nnameserver 10.0.0.2\r\n", "f");
  EXPECT_EQ(conf.servers.size(), 2);
  EXPECT_THAT(conf.problems, ElementsAre(HasSubstr("glibc")));
}

TEST(ResolvConf, FindsTheClustersDomain) {
  const auto domain = [](const char* text) { return ResolvConf::parse(text, "f").cluster_domain(); };
  EXPECT_EQ(domain("search shop.svc.k8s.test svc.k8s.test k8s.test"), "k8s.test");
  EXPECT_EQ(domain("search svc.svc.k8s.test. svc.k8s.test."), "k8s.test");
  EXPECT_EQ(domain("search ec2.internal mysvc.test"), "");
}

TEST(ResolvConf, SearchesAsTheCLibraryDoes) {
  const ResolvConf conf = ResolvConf::parse("search a b\noptions ndots:2", "f");
  EXPECT_THAT(conf.names_to_try("x.y"), ElementsAre("x.y.a", "x.y.b", "x.y"));
  EXPECT_THAT(conf.names_to_try("x.y.z"), ElementsAre("x.y.z", "x.y.z.a", "x.y.z.b"));
  EXPECT_THAT(conf.names_to_try("x."), ElementsAre("x"));
}

TEST(RuntimeFiles, CgroupsOfBothVersionsAndDriversGiveThePod) {
  const std::string slice = "kubepods-burstable-pod0f1e2d3c_4b5a_6978_8796_a5b4c3d2e1f0.slice/";
  const std::vector<std::string> texts{
      "0::/kubepods.slice/kubepods-burstable.slice/" + slice + "cri-containerd-" + kId + ".scope\n",
      "0::/../../" + slice + "crio-" + kId + ".scope/container",
      "12:rdma:/\n4:cpu,cpuacct:/kubepods/besteffort/pod" + kUid + "/" + kId + "\n0::/\n",
      "0::/kubelet/kubepods/pod" + kUid + "/crio-" + kId};
  for (const std::string& text : texts) {
    EXPECT_EQ(parse_cgroups(text).uid, kUid) << text;
    EXPECT_EQ(parse_cgroups(text).id, kId) << text;
  }
  EXPECT_EQ(parse_cgroups("0::/" + slice + "crio-conmon-" + kId + ".scope").uid, "");
  EXPECT_EQ(parse_cgroups("0::/system.slice/podman.service").uid, "");
}

TEST(RuntimeFiles, LogNamesGiveThePod) {
  EXPECT_EQ(parse_log_name("shop_cart-1_" + kUid).pod, "shop/cart-1");
  const Sandbox container = parse_log_name("cart-1_shop_side-car-" + kId + ".log");
  EXPECT_EQ(container.pod + container.id, "shop/cart-1" + kId);
  EXPECT_EQ(parse_log_name(kUid).pod, "");
}

TEST(RuntimeFiles, JsonOfAnotherShapeNamesNoPod) {
  for (const auto parse : {parse_cni_result, parse_bundle}) {
    for (const char* text : {"", "[]", R"({"cniArgs": [["K8S_POD_NAME", "ca)"})
      EXPECT_FALSE(parse(text)) << text;
    EXPECT_EQ(
        parse(R"({"cniArgs": [1, [2, 3], {}], "result": 7, "annotations": [], "linux": {"namespaces": [4]},
                        "mounts": "x"})")
            ->pod,
        "");
  }
}

TEST(KubeletConfig, ReadsYamlJsonAndFlags) {
  for (const char* text : {"# ours\r\nclusterDomain: k8s.test.\r\nclusterDNS:\r\n- 10.0.0.10\r\n- 'fd00::a'",
                           R"({"clusterDNS": ["10.0.0.10", "fd00::a"], "clusterDomain": "k8s.test"})"}) {
    ClusterDns dns;
    ASSERT_TRUE(parse_kubelet_config(text, dns));
    EXPECT_THAT(dns.addresses, ElementsAre(ip("10.0.0.10"), ip("fd00::a")));
    EXPECT_EQ(dns.domain, "k8s.test");
    ASSERT_TRUE(
        parse_kubelet_flags({"kubelet", "--cluster-dns", "10.1.0.10", "--cluster-domain=\"b\""}, dns));
    EXPECT_THAT(dns.addresses, ElementsAre(ip("10.1.0.10")));
    EXPECT_EQ(dns.domain, "b");
  }
}

TEST(KubeletConfig, RefusesWhatIsHalfWritten) {
  ClusterDns dns;
  for (const char* text : {"", "clusterDNS: [10.0.0.10", "clusterDNS:\n- 10.0", "clusterDNS: {a: b}"})
    EXPECT_FALSE(parse_kubelet_config(text, dns)) << text;
  EXPECT_THAT(dns.addresses, IsEmpty());
}

}  // namespace
}  // namespace dnstrace
