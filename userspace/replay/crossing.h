// A request as it leaves one node's view or enters another's, and how to know it for the same.
#pragma once

#include <bitset>

#include "model/exchange.h"

namespace dnstrace {

// The buckets and the flows of exchanges that were not answered well, and a few others by chance.
class Troubled {
 public:
  void add(uint64_t hash) { bits_.set(hash % bits_.size()); }
  void add(const Troubled& other) { bits_ |= other.bits_; }
  bool may_hold(uint64_t hash) const { return bits_[hash % bits_.size()]; }

 private:
  std::bitset<1 << 20> bits_;
};

struct Crossing {
  Time time{};
  Protocol protocol = Protocol::udp;
  Tuple tuple;  // inside any tunnel
  uint16_t ip_id = 0;
  std::optional<uint16_t> dns_id;
  // Equal for all that may be the same. It leaves out addresses, which NAT on the way may change.
  uint64_t bucket = 0;
  bool is_rough = false;        // made without the exchange's hops, and so before any SNAT
  bool is_before_dnat = false;  // last seen as it was sent, on standby

  static uint64_t bucket_of_udp(const Exchange& exchange) {
    return (exchange.dns.question ? exchange.dns.question->hash() : 0) * 65537 + exchange.dns.id.value_or(0);
  }

  static Crossing roughly(const Exchange& exchange) {
    return {exchange.start,
            exchange.protocol,
            {exchange.client.endpoint, exchange.backend.endpoint},
            0,
            exchange.dns.id,
            bucket_of_udp(exchange),
            true};
  }

  static Crossing at(const Exchange& exchange, const Hop& hop) {
    Crossing crossing{hop.time, exchange.protocol, hop.tuple, 0, exchange.dns.id};
    if (exchange.protocol == Protocol::tcp) {
      // A connection that never opened has no question.
      crossing.bucket = uint64_t{hop.tuple.src.port} << 16 | hop.tuple.dst.port;
      crossing.is_before_dnat = hop.step == Step::send;
      return crossing;
    }
    crossing.ip_id = hop.ip_id;
    crossing.bucket = bucket_of_udp(exchange);
    return crossing;
  }

  // Between the same two sockets, and yet another packet: a retry, or another query of one connection.
  bool is_sibling_of(const Crossing& other) const {
    return tuple == other.tuple && ((ip_id != 0 && other.ip_id != 0 && ip_id != other.ip_id) ||
                                    (dns_id && other.dns_id && dns_id != other.dns_id));
  }

  // For two of one bucket. Retries without an IP id all look the same.
  bool looks_like(const Crossing& other) const {
    if (protocol != other.protocol || is_sibling_of(other)) return false;
    if (protocol == Protocol::tcp) {
      const bool may_be_same_server = tuple.dst == other.tuple.dst || is_before_dnat || other.is_before_dnat;
      return dns_id == other.dns_id && (dns_id || (tuple.src == other.tuple.src && may_be_same_server));
    }
    if (tuple == other.tuple) return true;
    return ip_id != 0 ? ip_id == other.ip_id : tuple.src.port == other.tuple.src.port;
  }

  // The same for two that look alike and have a DNS id.
  uint64_t fingerprint() const {
    const uint64_t more = protocol == Protocol::tcp ? dns_id.value_or(0)
                          : ip_id != 0              ? ip_id
                                                    : tuple.src.port;
    const uint64_t mixed = (bucket ^ more << 40) * 0x9e3779b97f4a7c15;
    return lowest_fingerprint(dns_id.value_or(0)) | (mixed ^ mixed >> 29) >> 16;
  }

  // Ids that count up are spread, so that the lowest fingerprints come from all through a run.
  static uint64_t lowest_fingerprint(uint16_t dns_id) { return (dns_id * uint64_t{0x9e37}) << 48; }
};

}  // namespace dnstrace
