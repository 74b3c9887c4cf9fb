// The kernel writes a datagram's sighting in a long form or a short one.
#include "capture/decoder.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

namespace dnstrace {
namespace {

struct LatestPacket final : EventSink {
  PacketEvent event;

  void on_packet(const PacketEvent& latest) override { event = latest; }
  void on_detail(const DetailEvent&) override {}
  void on_rule_path(RulePathId, const RulePath&) override {}
  void on_icmp(const IcmpEvent&) override {}
  void on_socket(const SocketEvent&) override {}
  void on_encrypted_drop(const EncryptedDrop&) override {}
  void on_filter(const FilterEvent&) override {}
  void on_change(const NodeChange&) override {}
  void on_loss(Time, uint64_t) override {}
  void on_skipped_hook(HookRole, Time, Time) override {}
  void on_coverage(Coverage) override {}
  void on_tick(Time) override {}
};

// Every field differs with `seed`, so that one left over from the record before shows.
dt_packet_record sighting(dt_site site, uint8_t seed, dt_record_type form) {
  dt_packet_record record{.type = static_cast<uint8_t>(form)};
  record.site = site;
  record.role = seed % 2 == 0 ? DT_ROLE_DNS : DT_ROLE_DNS | DT_ROLE_REPLY;
  record.time = record.packet = record.netns = record.ifindex = record.mark = seed;
  record.conntrack = record.notes = record.details.nat_path = seed;
  record.device[0] = static_cast<char>('a' + seed);
  record.next_hop.v4 = htonl(0xc0000200 + seed);
  record.details.limit = site == DT_SITE_DELIVER ? 1000 + seed : 0;
  const uint32_t src = htonl(0x0af40100 + seed);
  const uint32_t dst = htonl(0x0a600000 + seed);
  if (form == DT_RECORD_DATAGRAM) {
    record.datagram.fields = {.ip_id = htons(seed),
                              .src = src,
                              .dst = dst,
                              .src_port = htons(40000 + seed),
                              .dst_port = htons(53),
                              .udp_length = htons(8 + 30 + seed)};
    return record;
  }
  dt_headers& headers = record.headers;
  headers.protocol = IPPROTO_UDP;
  headers.ip_id = htons(seed);
  headers.src.v4 = src;
  headers.dst.v4 = dst;
  headers.src_port = htons(40000 + seed);
  headers.dst_port = htons(53);
  headers.payload_size = 30 + seed;
  return record;
}

TEST(Decoder, BothFormsOfADatagramGiveTheSameEvent) {
  Decoder decoder({});
  const auto fields_of = [&](const dt_packet_record& record) {
    LatestPacket sink;
    decoder.decode({reinterpret_cast<const uint8_t*>(&record), sizeof(record)}, sink);
    const PacketEvent& event = sink.event;
    const Hop& hop = event.hop;
    EXPECT_EQ(event.packet, record.packet);
    return std::tuple(event.kind, event.protocol, event.first_sight, event.payload_size, event.nat_path,
                      hop.time, hop.step, hop.leg, hop.function, hop.netns, hop.ifindex,
                      std::string(hop.device.view()), hop.mark, hop.conntrack, hop.notes, hop.tuple, hop.via,
                      hop.length, hop.limit, hop.ip_id);
  };
  for (const uint8_t seed : {1, 2}) {
    for (const dt_site site : {DT_SITE_RECEIVE, DT_SITE_FORWARD4, DT_SITE_TRANSMIT, DT_SITE_DELIVER})
      EXPECT_EQ(fields_of(sighting(site, seed, DT_RECORD_DATAGRAM)),
                fields_of(sighting(site, seed, DT_RECORD_PACKET)));
  }
}

}  // namespace
}  // namespace dnstrace
