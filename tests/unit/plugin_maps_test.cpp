// What plugins read in their BPF maps, where the lab's programs do not go.
#include "dataplane/plugin_maps.h"

#include <cerrno>

#include "cause_fixture.h"
#include "dataplane/services.h"

namespace dnstrace {
namespace {

constexpr uint32_t kProgram = 4;

MapBytes padded(MapKey start, size_t size) {
  return start.zeros(size - start.bytes().size()).bytes();
}

class PluginMapsTest : public Causes {
 protected:
  void run_cilium(bool ipv6, std::map<MapBytes, MapBytes> slots, std::map<MapBytes, MapBytes> backends = {}) {
    node.with_link({.ifindex = 20, .name = "cilium_host"}).with_tc_program({"cil_from_container", kProgram});
    node.with_map(kProgram, ipv6 ? "cilium_lb6_services_v2" : "cilium_lb4_services_v2", ipv6 ? 24 : 12, 12,
                  std::move(slots));
    node.with_map(kProgram, ipv6 ? "cilium_lb6_backends_v3" : "cilium_lb4_backends_v3", 4, ipv6 ? 24 : 12,
                  std::move(backends));
  }

  static MapBytes slot_key(const Endpoint& service, uint16_t slot, uint8_t protocol = 17, uint8_t scope = 0) {
    return MapKey()
        .address(service.address)
        .network_port(service.port)
        .number(slot)
        .number(protocol)
        .number(scope)
        .zeros(2)
        .bytes();
  }

  static MapBytes slot(uint32_t backend, uint16_t count, uint8_t more_flags = 0) {
    return padded(MapKey().number(backend).number(count).zeros(3).number(more_flags), 12);
  }

  Service service_at(const Endpoint& address) {
    return *Services(node).find(kNode, false, Protocol::udp, address, now);
  }

  std::string explanation() const { return latest.finding.value().explanation; }
};

TEST_F(PluginMapsTest, CiliumsServiceForAllProtocolsOverIpv6) {
  const Endpoint service = endpoint("[fd00:96::10]:53");
  const Endpoint backend = endpoint("[fd00:244::9]:5353");
  run_cilium(true, {{slot_key(service, 0, 0), slot(0, 1)}, {slot_key(service, 1, 0), slot(7, 0)}},
             {{MapKey().number<uint32_t>(7).bytes(),
               padded(MapKey().address(backend.address).network_port(backend.port), 24)}});
  EXPECT_EQ(service_at(service).backends, std::vector{backend});
  EXPECT_TRUE(service_at(service).complete);
  EXPECT_EQ(Services(node).addresses_on(kNode, true, Protocol::udp, 53, now), std::vector{service.address});
  EXPECT_FALSE(service_at(endpoint("[fd00:96::11]:53")).exists());
}

TEST_F(PluginMapsTest, CiliumsServiceIsIncompleteIfABackendIsMissingOrAProxyHasIt) {
  run_cilium(false, {{slot_key(asked.dst, 0), slot(0, 1)}});
  EXPECT_FALSE(service_at(asked.dst).complete);
  run_cilium(false, {{slot_key(asked.dst, 0), slot(0, 0, 1 << 2)}});
  EXPECT_FALSE(service_at(asked.dst).complete);
  run_cilium(false,
             {{slot_key(asked.dst, 0), slot(0, 0, 1 << 5)}, {slot_key(asked.dst, 0, 17, 1), slot(0, 1)}});
  EXPECT_FALSE(service_at(asked.dst).complete) << "pods use the second scope";
}

TEST_F(PluginMapsTest, ASendThatCiliumRefusesIsNoFaultOfRouting) {
  for (const uint16_t count : {0, 1}) {
    run_cilium(false, {{slot_key(asked.dst, 0), slot(0, count)}});
    pipeline.on_socket({.action = SocketEvent::Action::send_failed,
                        .time = now += 1ms,
                        .netns = kClientPod,
                        .to_dns_port = true,
                        .tuple = asked,
                        .error = EHOSTUNREACH});
    EXPECT_EQ(cause() == "no-endpoints", count == 0);
  }
}

TEST_F(PluginMapsTest, AServiceWithALocalPolicyLacksEndpointsOnlyHere) {
  run_cilium(false, {{slot_key(asked.dst, 0), slot(0, 0, 1 << 4)}});
  arrival(asked.dst);
  EXPECT_EQ(cause(), "no-endpoints");
  EXPECT_TRUE(contains(explanation(), "no endpoints on this node"));
}

TEST_F(PluginMapsTest, TheNodesOwnClientsGoByKubeProxysRulesIfThereAreAny) {
  run_cilium(false, {{slot_key(asked.dst, 0), slot(0, 0)}});
  const auto balancer = [&](bool local) {
    return Services(node).find(kNode, local, Protocol::udp, asked.dst, now)->balancer;
  };
  EXPECT_EQ(balancer(true), Service::Balancer::program);
  node.with_service(asked.dst.address, remote);
  EXPECT_EQ(balancer(true), Service::Balancer::netfilter);
  EXPECT_EQ(balancer(false), Service::Balancer::program);
}

TEST_F(PluginMapsTest, AServiceMapOfAnUnknownLayoutProvesNothing) {
  run_cilium(false, {});
  EXPECT_TRUE(service_at(asked.dst).complete);
  node.with_map(kProgram, "cilium_lb4_services_v2", 12, 16);
  EXPECT_FALSE(service_at(asked.dst).complete);
  EXPECT_EQ(cause_of_leaving(arrival(asked.dst)), "lost-outside");
  EXPECT_TRUE(contains(explanation(), "cilium_lb4_services_v2 has a layout that dnstrace does not know"))
      << explanation();
}

TEST_F(PluginMapsTest, AServiceThatAMapShouldHaveTranslatedIsNotKubeProxysAlone) {
  run_cilium(false, {{slot_key(asked.dst, 0), slot(0, 1)}, {slot_key(asked.dst, 1), slot(7, 0)}},
             {{MapKey().number<uint32_t>(7).bytes(),
               padded(MapKey().address(remote.address).network_port(53), 12)}});
  EXPECT_EQ(cause_of_leaving(arrival(asked.dst)), "no-service-rule");
  EXPECT_EQ(latest.finding.value().confirm, "bpftool map dump name cilium_lb4_serv");
}

TEST_F(PluginMapsTest, AConnectThatAnUnknownProgramRefusesIsBlamedOnIt) {
  node.with_resolver(asked.dst.address, {.of_client = true});
  pipeline.on_socket({.action = SocketEvent::Action::connect_refused,
                      .time = now,
                      .netns = kClientPod,
                      .to_dns_port = true,
                      .tuple = asked,
                      .error = EHOSTUNREACH});
  EXPECT_EQ(cause(), "kernel-drop");
  EXPECT_TRUE(contains(explanation(), "on the client's cgroup"));
}

TEST_F(PluginMapsTest, ASendThatIsNotPermittedIsAProgramsDoingOnlyIfOneWasAsked) {
  SocketEvent call{.action = SocketEvent::Action::send_failed,
                   .time = now,
                   .netns = kClientPod,
                   .to_dns_port = true,
                   .tuple = asked,
                   .error = EPERM};
  pipeline.on_socket(call);
  EXPECT_EQ(cause(), "no exchange");
  call.time = now;
  SocketEvent aim = call;
  aim.action = SocketEvent::Action::aim;
  pipeline.on_socket(aim);
  pipeline.on_socket(call);
  EXPECT_EQ(cause(), "kernel-drop");
  EXPECT_TRUE(contains(explanation(), "on the client's cgroup"));
}

TEST_F(PluginMapsTest, CiliumsReasonCountsOnlyBesideItsVerdict) {
  run_cilium(false, {});
  for (const uint16_t verdict : {0x102, 0x100}) {
    PacketEvent denied = query();
    denied.hop.tc_words = {181, 0, verdict};
    EXPECT_EQ(cause_of_drop(denied, "TC_INGRESS"), "tc-drop");
    EXPECT_EQ(contains(explanation(), "a policy denies it"), verdict == 0x102);
  }
  PacketEvent newer = query();
  newer.hop.tc_words = {250, 0, 2};
  cause_of_drop(newer, "TC_INGRESS");
  EXPECT_TRUE(contains(explanation(), "number 250"));
}

TEST_F(PluginMapsTest, CalicoNamesNoOneReasonIfItHasCountedSeveral) {
  const MapBytes first_cpu = padded(MapKey().zeros(32).number<uint64_t>(3), 200);
  MapBytes both = padded(MapKey().zeros(32).number<uint64_t>(4).zeros(64).number<uint64_t>(1), 200);
  for (const uint8_t byte : first_cpu) both.push_back(byte);
  node.with_tc_program({"cali_tc_preamble", kProgram})
      .with_map(kProgram, "cali_counters5", 8, 200, {{MapBytes(8), both}});
  EXPECT_EQ(cause_of_drop(query(), "TC_INGRESS"), "tc-drop");
  EXPECT_TRUE(contains(explanation(), "7 by policy, 1 for an address")) << explanation();
  EXPECT_TRUE(contains(latest.finding.value().fix, "which count rises"));
}

TEST_F(PluginMapsTest, MizarsMapsAreNotTrustedInAnUnknownLayout) {
  node.with_link({.ifindex = kClientVeth,
                  .name = "cali1",
                  .up = true,
                  .carrier = true,
                  .xdp = Program{"_agent", kProgram}});
  const MapBytes metadata = MapKey().zeros(564).number<uint64_t>(3).address(asked.src.address).bytes();
  for (const uint32_t size : {1116, 1120}) {
    node.with_map(kProgram, "agentmetadata_map", 4, size, {{MapBytes(4), metadata}});
    EXPECT_EQ(cause_of_drop(query(), "XDP"), "xdp-drop");
    EXPECT_TRUE(
        contains(explanation(), size == 1116 ? "VPC 3 has no bouncer" : "layout that dnstrace does not know"))
        << explanation();
  }
}

}  // namespace
}  // namespace dnstrace
