#include "diagnose/evidence/departure.h"

#include <fmt/core.h>

#include "diagnose/evidence/route_choice.h"
#include "model/names.h"

namespace dnstrace {

Departure departure_of(const Case& facts, const Fate& fate) {
  const Hop& exit = fate.last();
  const bool tunnelled = exit.tunnel != Tunnel::none;
  const Passage passage = passages_of(fate).back();
  const auto route = route_taken(facts, passage);
  const Address gateway = passage.gateway().value_or(route ? route->gateway : Address());
  Departure departure{
      fmt::format("{} left on {} for {}", facts.packet_name(), exit.device.view(),
                  exit.tuple.dst.to_string()),
      tunnelled ? exit.via : exit.tuple.dst.address, tunnelled ? exit.via : gateway,
      route ? route->evidence()
            : Evidence{"route",
                       {{"table", {}},
                        {"prefix", {}},
                        {"device", std::string(exit.device.view())},
                        {"gateway", text_or_null(gateway.is_unspecified() ? "" : gateway.to_string())}}}};
  const auto& way = departure.encrypted = encrypted_way(facts, exit);
  if (way) {
    departure.peer = way->peer.address;
    departure.words = fmt::format("{} for {} went into {}{}, to {} over {}", facts.packet_name(),
                                  exit.tuple.dst.to_string(), way->name(),
                                  way->is_wireguard ? fmt::format(" on {}", exit.device.view()) : "",
                                  departure.peer.to_string(), way->carrier());
    if (!fate.outer.empty() && fate.outer.back().step == Step::transmit)
      departure.words += fmt::format("; its encrypted packet left on {}", fate.outer.back().device.view());
  } else if (tunnelled) {
    departure.words += fmt::format(", inside {} to {}", name_of(exit.tunnel), exit.via.to_string());
  } else if (exit.handover == Handover::ipsec) {
    departure.words = fmt::format("{} for {} was handed to IPsec, past which it cannot be followed",
                                  facts.packet_name(), exit.tuple.dst.to_string());
  } else if (!gateway.is_unspecified()) {
    departure.words += " via " + gateway.to_string();
  }
  departure.evidence.fields.emplace_back("tunnel",
                                         text_or_null(way ? lower_case(way->name()) : name_of(exit.tunnel)));
  departure.evidence.fields.emplace_back("tunnel_peer",
                                         text_or_null(way || tunnelled ? departure.peer.to_string() : ""));
  return departure;
}

}  // namespace dnstrace
