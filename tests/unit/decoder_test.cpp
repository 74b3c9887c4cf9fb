// The kernel writes a datagram's sighting in a long form or a short one, to the ring or to the hop table.
#include "capture/decoder.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <thread>

#include "capture/hop_table.h"

namespace dnstrace {
namespace {

using testing::ElementsAre;

struct Sightings final : EventSink {
  PacketEvent event;  // the latest
  std::vector<Hop> hops;
  size_t events = 0;
  uint64_t lost = 0;
  bool takes_shortcut = false;

  void on_packet(const PacketEvent& latest) override {
    event = latest;
    events++;
    hops.push_back(latest.hop);
  }
  void extend_path(PacketId packet, const AddHops& add) override {
    if (takes_shortcut && packet == event.packet) add(hops);
  }
  void on_detail(const DetailEvent&) override {}
  void on_rule_path(RulePathId, const RulePath&) override {}
  void on_icmp(const IcmpEvent&) override {}
  void on_socket(const SocketEvent&) override {}
  void on_encrypted_drop(const EncryptedDrop&) override {}
  void on_filter(const FilterEvent&) override {}
  void on_change(const NodeChange&) override {}
  void on_loss(Time, uint64_t count) override { lost += count; }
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

auto fields_of_hop(const Hop& hop) {
  return std::tuple(hop.packet, hop.time, hop.step, hop.leg, hop.function, hop.netns, hop.ifindex,
                    std::string(hop.device.view()), hop.mark, hop.conntrack, hop.notes, hop.tuple, hop.via,
                    hop.length, hop.limit, hop.ip_id);
}

dt_table_hop in_table(const dt_packet_record& record) {
  dt_table_hop hop;
  std::memcpy(&hop, &record, sizeof(hop));
  return hop;
}

TEST(Decoder, BothFormsOfADatagramGiveTheSameEvent) {
  Decoder decoder({});
  const auto fields_of = [&](const dt_packet_record& record) {
    Sightings sink;
    decoder.decode({reinterpret_cast<const uint8_t*>(&record), sizeof(record)}, sink);
    const PacketEvent& event = sink.event;
    const Hop& hop = event.hop;
    EXPECT_EQ(event.packet, record.packet);
    return std::tuple(event.kind, event.protocol, event.first_sight, event.payload_size, event.nat_path,
                      fields_of_hop(hop));
  };
  for (const uint8_t seed : {1, 2}) {
    for (const dt_site site : {DT_SITE_RECEIVE, DT_SITE_FORWARD4, DT_SITE_TRANSMIT, DT_SITE_DELIVER})
      EXPECT_EQ(fields_of(sighting(site, seed, DT_RECORD_DATAGRAM)),
                fields_of(sighting(site, seed, DT_RECORD_PACKET)));
  }
}

TEST(Decoder, APayloadInThePacketsOwnRecordEndsWithTheDatagramOrWithTheRecord) {
  const auto payload_of = [](uint32_t size) {
    dt_packet_with_bytes record{sighting(DT_SITE_SEND4, 2, DT_RECORD_PACKET)};
    record.packet.headers.payload_size = size;
    std::ranges::fill(record.bytes, 'x');
    Sightings sink;
    Decoder({}).decode({reinterpret_cast<const uint8_t*>(&record), sizeof(record)}, sink);
    return std::string(sink.event.payload.begin(), sink.event.payload.end());
  };
  EXPECT_EQ(payload_of(30), std::string(30, 'x'));
  EXPECT_EQ(payload_of(1400), std::string(DT_CHUNK_SIZE, 'x'));
}

TEST(Decoder, TheShortcutGivesTheHopsThatEventsWould) {
  for (const uint8_t role : std::array<uint8_t, 2>{DT_ROLE_DNS, DT_ROLE_DNS | DT_ROLE_REPLY}) {
    std::vector<dt_table_hop> table;
    for (const dt_site site : {DT_SITE_TRANSMIT, DT_SITE_RECEIVE, DT_SITE_TC_INGRESS, DT_SITE_FORWARD4,
                               DT_SITE_TC_EGRESS, DT_SITE_TRANSMIT, DT_SITE_RECEIVE, DT_SITE_DELIVER}) {
      dt_packet_record record = sighting(site, table.size() + 1, DT_RECORD_DATAGRAM);
      record.packet = 7;
      record.role = role;
      // NAT comes before the routing.
      record.datagram = sighting(site, table.size() < 3 ? 1 : 2, DT_RECORD_DATAGRAM).datagram;
      table.push_back(in_table(record));
    }
    Sightings plain;
    Sightings quick;
    quick.takes_shortcut = true;
    quick.hops.reserve(table.size());
    Decoder({}).decode(table, plain);
    Decoder({}).decode(table, quick);
    ASSERT_EQ(plain.events, table.size());
    ASSERT_EQ(quick.hops.size(), table.size());
    for (size_t i = 0; i < table.size(); i++)
      EXPECT_EQ(fields_of_hop(quick.hops[i]), fields_of_hop(plain.hops[i]));
    // The first, the last, and a request's translation.
    EXPECT_EQ(quick.events, role == DT_ROLE_DNS ? 3 : 2);
  }
}

class HopTables : public testing::Test {
 protected:
  // Each is told by its packet's id.
  uint64_t begin_hop(uint8_t packet, dt_record_type type = DT_RECORD_DATAGRAM) {
    const uint64_t number = ++counts.written;
    dt_table_hop& place = places.at((number - 1) % places.size());
    dt_packet_record record = sighting(DT_SITE_RECEIVE, packet, DT_RECORD_DATAGRAM);
    record.type = type;
    record.table_hops = place.words[kNumberWord];
    place = in_table(record);
    return number;
  }
  void finish_hop(uint64_t number) {
    std::atomic_ref(places.at((number - 1) % places.size()).words[kNumberWord]).store(number);
  }
  void pass_on_ring_record(uint8_t packet, uint64_t after_hops) {
    dt_packet_record record = sighting(DT_SITE_SEND4, packet, DT_RECORD_PACKET);
    record.table_hops = after_hops;
    table.pass_on({reinterpret_cast<const uint8_t*>(&record), sizeof(record)}, decoder, sink);
  }
  std::vector<PacketId> packets() const {
    std::vector<PacketId> all(sink.hops.size());
    std::transform(sink.hops.begin(), sink.hops.end(), all.begin(),
                   [](const Hop& hop) { return hop.packet; });
    return all;
  }

  static constexpr size_t kNumberWord = offsetof(dt_packet_record, table_hops) / sizeof(uint64_t);
  std::array<dt_table_hop, 4> places{};
  dt_hop_counts counts{};
  HopTable table{places, counts};
  Decoder decoder{{}};
  Sightings sink;
};

TEST_F(HopTables, HopsComeInTheirPlaceAmongTheRingsRecordsAndAcrossTheTablesEnd) {
  for (const uint8_t packet : {2, 3, 6}) finish_hop(begin_hop(packet));
  pass_on_ring_record(1, 0);
  pass_on_ring_record(4, 2);
  // Another CPU read the count earlier, and reached the ring later.
  pass_on_ring_record(5, 1);
  EXPECT_EQ(counts.limit, 2 + places.size());
  finish_hop(begin_hop(99, DT_RECORD_VOID));
  for (const uint8_t packet : {7, 8}) finish_hop(begin_hop(packet));
  table.pass_on(table.written(), decoder, sink);
  EXPECT_THAT(packets(), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_EQ(counts.limit, 6 + places.size());
  EXPECT_EQ(sink.lost, 0);
}

TEST_F(HopTables, AHopThatIsBeingWrittenIsWaitedFor) {
  const uint64_t slow = begin_hop(1);
  finish_hop(begin_hop(2));
  std::thread hook([&] {
    std::this_thread::sleep_for(5ms);
    finish_hop(slow);
  });
  pass_on_ring_record(3, 2);
  hook.join();
  EXPECT_THAT(packets(), ElementsAre(1, 2, 3));
  EXPECT_EQ(sink.lost, 0);
}

TEST_F(HopTables, AHopThatTakesTooLongCountsAsLostAndKeepsItsPlaceUntilItIsFinished) {
  const uint64_t stalled = begin_hop(1);
  finish_hop(begin_hop(2));
  table.pass_on(table.written(), decoder, sink);
  EXPECT_EQ(sink.lost, 1);
  EXPECT_EQ(counts.limit, places.size());
  finish_hop(stalled);
  table.pass_on(table.written(), decoder, sink);
  EXPECT_EQ(counts.limit, 2 + places.size());
  EXPECT_THAT(packets(), ElementsAre(2));
}

TEST_F(HopTables, ARulesDropComesAfterTheHopsThatLedToIt) {
  finish_hop(begin_hop(1));
  const dt_filter_record drop{.type = DT_RECORD_FILTER, .packet = 1, .table_hops = 1};
  table.pass_on(Bytes(reinterpret_cast<const uint8_t*>(&drop), sizeof(drop)), decoder, sink);
  EXPECT_THAT(packets(), ElementsAre(1));
}

}  // namespace
}  // namespace dnstrace
