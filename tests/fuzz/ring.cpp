// The ring buffer's records: any bytes for the decoder, and records that fit together for the correlator.
#include <arpa/inet.h>

#include <cstring>

#include "../unit/fake_node.h"
#include "../unit/samples.h"
#include "capture/decoder.h"
#include "printers.h"
#include "session/pipeline.h"

namespace dnstrace::fuzz {
namespace {

const std::map<uint32_t, std::string> kReasons{
    {0, "NOT_SPECIFIED"}, {1, "NO_SOCKET"},     {2, "NETFILTER_DROP"}, {3, "SOCKET_RCVBUFF"},
    {4, "IP_RPFILTER"},   {5, "NEIGH_FAILED"},  {6, "QDISC_DROP"},     {7, "XDP"},
    {8, "TC_INGRESS"},    {9, "IP_INNOROUTES"}, {10, "PKT_TOO_BIG"},   {11, "OTHERHOST"}};

// Reads all that an event points to, so that ASan sees it.
struct Reading final : EventSink {
  std::string bytes;

  void on_packet(const PacketEvent& event) override {
    bytes.assign(event.payload.begin(), event.payload.end());
  }
  void on_detail(const DetailEvent& event) override {
    bytes.assign(event.headers.begin(), event.headers.end());
  }
  void on_rule_path(RulePathId, const RulePath& path) override {
    for (const std::string& chain : path.chains) require(chain.size() <= DT_FILTER_NAME_SIZE);
  }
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

void decoder(std::string_view input) {
  Decoder decoding(kReasons);
  Reading sink;
  for (const std::vector<uint8_t>& record : pieces_of(input)) decoding.decode(record, sink);
}

// Each field is drawn from a few values, so that records meet in the same flows and packets.
class Kernel {
 public:
  Kernel(std::string_view input, Pipeline& pipeline) : input_(input), pipeline_(pipeline) {}

  Time run() {
    while (!input_.empty()) {
      now_ += 10us;
      const uint8_t choice = below(16);
      if (choice < 4) new_packet();
      if (choice < 10) sight(packets_[below(packets_.size())]);
      if (choice == 10 || choice == 11) call();
      if (choice == 12) rule();
      if (choice == 13)
        write(dt_filter_record{.type = DT_RECORD_FILTER, .path = below(3), .packet = some_packet()});
      if (choice == 14) pipeline_.on_tick(now_ += one_of({50ms, 150ms, 1100ms, 6000ms, 140000ms}));
      if (choice == 15) below(4) == 0 ? pipeline_.on_loss(now_, 1) : detail();
    }
    return now_;
  }

 private:
  uint8_t below(size_t limit) { return take_byte(input_) % limit; }
  template <typename T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
  }
  PacketId some_packet() { return packets_[below(packets_.size())].packet; }

  template <typename Record>
  void write(const Record& record) {
    decoder_.decode({reinterpret_cast<const uint8_t*>(&record), sizeof(record)}, pipeline_);
  }

  // The client asks a Service, or the backend that it stands for.
  void address(dt_headers& headers, uint8_t role) {
    const uint8_t flow = below(4);
    headers.src.v4 = htonl(0x0af40105);
    headers.dst.v4 = htonl(flow % 2 == 0 ? 0x0a60000a : 0x0af40109);
    headers.src_port = htons(40000 + flow / 2);
    headers.dst_port = htons((role & DT_ROLE_DNS) != 0 ? 53 : 80);
    if ((role & DT_ROLE_REPLY) == 0) return;
    std::swap(headers.src, headers.dst);
    std::swap(headers.src_port, headers.dst_port);
  }

  std::vector<uint8_t> payload_of(const dt_packet_record& record) {
    const bool is_reply = (record.role & DT_ROLE_REPLY) != 0;
    if ((record.role & DT_ROLE_DNS) == 0) {
      const std::string_view text = is_reply ? one_of({"HTTP/1.1 200 OK\r\n", "HTTP/1.1 503 No\r\n"})
                                             : "GET /\x1b HTTP/1.1\r\nUser-Agent: kube-probe/1\r\n";
      return {text.begin(), text.end()};
    }
    const uint8_t id = below(2);
    const std::vector<uint8_t> message = is_reply ? dns_reply(id, below(6)) : dns_query(id);
    return record.headers.protocol == IPPROTO_TCP ? framed(message) : message;
  }

  void new_packet() {
    dt_packet_record& record = packets_[below(packets_.size())] = {};
    record.packet = ++last_packet_;
    record.first_sight = 1;
    record.role = one_of({DT_ROLE_DNS, DT_ROLE_PROBE});
    dt_headers& headers = record.headers;
    const bool is_udp = record.role == DT_ROLE_DNS && below(2) == 0;
    record.role |= below(2) == 0 ? 0 : DT_ROLE_REPLY;
    headers.protocol = is_udp ? IPPROTO_UDP : IPPROTO_TCP;
    headers.flags = one_of<int>({0, 0, 0, 0, DT_FRAGMENT, DT_ICMP_ERROR});
    headers.icmp_type = 3;
    headers.icmp_code = one_of({3, 1, 4});
    address(headers, record.role);
    if (!is_udp) {
      // The start of a stream, the end of its first message, and numbers that are far off.
      headers.seq = one_of({0U, 1U, 29U, 15U, 1U << 31, ~0U});
      headers.ack = one_of({0U, 1U, 29U, 57U, 1U << 31});
      headers.tcp_flags = one_of({0x18, 0x02, 0x12, 0x10, 0x11, 0x14});
      if (headers.tcp_flags != 0x18) return;
    }
    const std::vector<uint8_t> payload = payload_of(record);
    headers.payload_size = payload.size();
    dt_bytes_record bytes{.type = DT_RECORD_BYTES, .packet = record.packet};
    bytes.size = one_of<size_t>({payload.size(), payload.size(), payload.size(), 14, 0});
    std::memcpy(bytes.bytes, payload.data(), bytes.size);
    write(bytes);
  }

  void sight(dt_packet_record& packet) {
    if (packet.packet == 0) return;
    if (below(4) == 1) address(packet.headers, packet.role);
    dt_packet_record record = packet;
    packet.first_sight = 0;
    record.type = DT_RECORD_PACKET;
    record.time = nanoseconds_of(now_);
    record.site = below(DT_SITE_COUNT);
    record.netns = one_of({kClientPod, kNode, kServerPod, NetnsId{0}});
    record.ifindex = one_of({0U, 2U, kUplink});
    if (below(4) == 1) {
      record.notes = below(128);
      record.conntrack = below(6);
      record.headers.tunnel = below(4);
      record.details.nat_path = below(3);
    }
    if (record.site == DT_SITE_DROP) record.drop.reason = below(kReasons.size() + 1);
    write(record);
  }

  void call() {
    dt_socket_record record{.type = DT_RECORD_SOCKET};
    record.action = below(DT_SOCKET_SEND_FAILED + 1);
    record.role = one_of<int>({DT_ROLE_DNS, DT_ROLE_PROBE, DT_ROLE_DNS | DT_ROLE_REPLY});
    record.netns = one_of({kClientPod, kNode, kServerPod});
    record.time = nanoseconds_of(now_);
    const bool failed = record.action >= DT_SOCKET_CONNECT_FAILED;
    record.headers.protocol = failed ? one_of({IPPROTO_UDP, IPPROTO_TCP}) : IPPROTO_TCP;
    record.error = failed ? one_of({EPERM, ENETUNREACH, EINVAL, EADDRNOTAVAIL}) : 0;
    address(record.headers, record.role);
    record.process.pid = 77;
    std::string_view(one_of({"kubelet", "\x1b[2J"})).copy(record.process.name, sizeof(record.process.name));
    write(record);
  }

  void rule() {
    dt_rule_record record{.type = DT_RECORD_RULE_PATH};
    record.step = below(DT_RULE_LEGACY + 1);
    record.family = kFamilyIpv4;
    record.hook = below(5);
    record.policy_drops = below(2);
    record.by_rule = below(2);
    record.guessed_layout = below(2);
    record.jump = below(3);
    record.path = 1 + below(2);
    record.netns = kNode;
    record.rule_handle = below(2);
    std::string_view(one_of({"filter", "nat"})).copy(record.table, sizeof(record.table));
    std::string_view(one_of({"FORWARD", "cali-fw-a", "cali-po-b", "KUBE-SERVICES", "\x1b[2J"}))
        .copy(record.chain, sizeof(record.chain));
    write(record);
  }

  void detail() {
    dt_detail_record record{.type = DT_RECORD_DETAIL};
    record.detail = below(DT_DETAIL_STACK + 1);
    record.packet = some_packet();
    record.time = nanoseconds_of(now_ - 10us);
    record.size = take(input_, below(64)).copy(reinterpret_cast<char*>(record.bytes), sizeof(record.bytes));
    write(record);
  }

  std::string_view input_;
  Pipeline& pipeline_;
  Decoder decoder_{kReasons};
  std::array<dt_packet_record, 2> packets_{};
  PacketId last_packet_ = 0;
  Time now_{1000s};
};

struct CommentedNode final : FakeNode {
  std::vector<Rule> rules_of(NetnsId netns, const Table& table, const std::string&, Time since) override {
    return FakeNode::rules_of(netns, table, "cali-po-b", since);
  }
};

// What follows "<comment>" is a rule's comment, in which policies' names are looked for.
void correlator(std::string_view text) {
  constexpr std::string_view kMark = "<comment>";
  const std::string_view input = take(text, text.find(kMark));
  take(text, kMark.size());
  CommentedNode node;
  node.with_pod(ip("10.244.1.9")).with_rule({"cali-po-b", 1, std::string(text)});
  Printers printers;
  std::set<RecordId> reported;
  const auto print = [&](const auto& each) { printers.print(each); };
  const auto print_once = [&](Exchange&& exchange) {
    require(reported.insert(exchange.id).second);
    printers.print(exchange);
  };
  Pipeline pipeline({.all_exchanges = true,
                     .all_hops = true,
                     .has_details = true,
                     .keeps_bytes = true,
                     .probe_targets = {endpoint("10.96.0.10:80")}},
                    node, {print_once, print, print});
  const Time end = Kernel(input, pipeline).run();
  pipeline.open_exchanges({}, end);
  pipeline.finish(end);
  require(!pipeline.has_pending_before(end + 1s));
}

const Target kDecoder("ring-decoder", 5000, decoder);
const Target kCorrelator("ring-correlator", 300, correlator);

}  // namespace
}  // namespace dnstrace::fuzz
