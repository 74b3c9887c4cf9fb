// Follows a packet through WireGuard or IPsec.
//
// Both encrypt and decrypt a packet in its own sk_buff. So its headers are kept as it goes in, and are
// reported for the outer packet at each later hook, as for a tunnel that can be opened. The far node does the
// reverse: it keeps the arrival of each outer packet, and reports that if a followed packet comes out of the
// same sk_buff.
#pragma once

#include "lib/tracking.h"

enum { WIREGUARD_DATA = 4, WIREGUARD_HEADER_SIZE = 16 };

// What can be read of an encrypted packet. It fits one register, as a global function's result must.
union outer {
  __u64 found;  // zero for any other packet
  struct {
    __u32 id;
    __be16 dst_port;  // zero for bare ESP
    __u8 tunnel;
  };
};

static __always_inline struct dt_encrypted_slot* encrypted_slot_for(const void* skb) {
  return &encrypted_slots[spread(address_of(skb), ENCRYPTED_BITS)];
}

static __always_inline struct dt_encrypted_arrival* encrypted_arrival_for(const void* skb) {
  return &encrypted_arrivals[spread(address_of(skb), ENCRYPTED_BITS)];
}

static __always_inline bool went_into_tunnel(const void* skb) {
  const struct dt_packet_slot* slot = slot_for(skb);
  return slot->skb == skb && slot->encrypted;
}

// Both kinds of packet begin with their session's number and their own. Both nodes get the same id from
// those.
static __always_inline __u32 outer_id_of(__u32 session, __u32 count) {
  return (session * 0x9e3779b1U ^ count) ?: 1;
}

// Global functions (encrypted.bpf.c).

// Returns a `union outer`. A WireGuard peer may listen on any port, so `by_wireguard` says that the packet is
// expected.
__u64 read_outer(__u64 header, __u32 by_wireguard);
// For an sk_buff that went into a tunnel. Returns whether it holds that packet's outer packet now.
int follow_outer(__u64 skb, __u64 header, __u32 site);
// Whether the packet, which has just come in on a device, was decrypted out of the sk_buff's last arrival.
int came_encrypted(__u64 skb, __u64 header);
