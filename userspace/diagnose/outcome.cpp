#include "diagnose/outcome.h"

#include "base/lists.h"

namespace dnstrace {
namespace {

// Only then does the lack of an answer prove that none came.
bool is_client_socket_in_view(const Journey& journey) {
  return journey.client_netns != 0 && journey.request && journey.request->path.front().step == Step::send;
}

// The client's pod was deleted while the query was out, so nobody misses the answer.
bool has_client_pod_gone(const Case& facts) {
  const Journey& journey = facts.journey;
  if (journey.kind != Kind::dns || !journey.reply || !is_client_socket_in_view(journey) ||
      journey.client_netns == facts.node.node_netns())
    return false;
  const Hop* entrance =
      first_of(journey.request->path, [&](const Hop& hop) { return hop.netns != journey.client_netns; });
  if (entrance == nullptr || entrance->step != Step::receive) return false;
  const auto links = facts.node.links(entrance->netns, journey.reply->last().time);
  return links && find_link(*links, entrance->ifindex) == nullptr;
}

// The client tore its connection down before the answer was due, and nothing had gone wrong until then.
bool has_client_hung_up(const Case& facts, const Fate& fate) {
  const Journey& journey = facts.journey;
  if (journey.kind == Kind::connection) {
    return journey.client_closed && journey.end - journey.start <= facts.settings.slow &&
           !journey.rejection && (journey.reply ? !fate.filter : fate.end != Fate::End::dropped);
  }
  if (journey.kind != Kind::dns || journey.connecting) return false;
  const auto came_early = [&](std::optional<Time> time) {
    return time && *time - journey.start <= facts.settings.slow;
  };
  const bool was_reset = came_early(journey.client_reset_at);
  // An answer that was under way finds its socket or its conntrack entry closed.
  if (journey.reply)
    return was_reset && fate.last().time >= journey.client_reset_at && came_early(fate.last().time);
  const bool has_arrived = fate.end == Fate::End::delivered || journey.acknowledged;
  return was_reset ? has_arrived || fate.end == Fate::End::left
                   : has_arrived && came_early(journey.released_at);
}

// A rule's drop of a routed query needs no other event to prove it: only a bridge makes copies that could
// have got through, and TCP alone sends the same bytes again.
bool is_beyond_doubt(const Journey& journey) {
  return journey.protocol == Protocol::udp && !journey.reply && journey.request->filter &&
         passages_of(*journey.request).back().routing() != nullptr;
}

// The last step into a socket rests on one hook, and older kernels do not count when they skip it.
bool is_at_the_door(const Case& facts) {
  const Journey& journey = facts.journey;
  if (!journey.reply || !journey.request) return false;
  const Hop& last = journey.reply->last();
  if ((last.step != Step::receive && last.step != Step::tc_ingress) || last.fragment) return false;
  // A macvlan or ipvlan pod's packets go straight between its sockets and the node's uplink.
  const bool is_direct =
      last.tuple == journey.asked.reversed() && !any_of(journey.request->path, [&](const Hop& hop) {
        return hop.step == Step::receive && hop.netns == last.netns;
      });
  // Any tc program may call bpf_redirect_peer, which takes an answer into a pod past every tracepoint.
  return last.netns == journey.client_netns || is_direct ||
         !items(facts.node.tc_programs(last.netns, last.ifindex, true, last.time)).empty();
}

bool is_dead_end(const Case& facts, const Hop& last) {
  const auto link = last.step == Step::transmit ? facts.link_at(last) : std::nullopt;
  return last.fragment || (link && (link->kind == "dummy" || !link->carrier));
}

Ending ending_after_leaving(const Case& facts, const Hop& exit) {
  const Visibility& visibility = facts.visibility;
  if (facts.journey.rejection) return Outcome::left_node;
  if (!visibility.whole_path) return Doubt::hook_missing;
  // An answer would have met two hooks at least.
  if (visibility.may_hide_arrival && (visibility.may_hide_delivery || visibility.may_hide_transmission))
    return Doubt::hook_skipped;
  // A tunnel may yet drop what it is given.
  const auto link = visibility.may_hide_drop ? facts.link_at(exit) : std::nullopt;
  if (link && link->is_tunnel()) return Doubt::hook_skipped;
  return Outcome::left_node;
}

Ending ending_after_vanishing(const Case& facts, const Hop& last) {
  const Visibility& visibility = facts.visibility;
  if (!visibility.whole_path) return Doubt::hook_missing;
  if (visibility.may_hide_drop || visibility.may_hide_delivery || visibility.may_hide_transmission ||
      is_at_the_door(facts))
    return Doubt::hook_skipped;
  // Something without a hook has it, and may have answered by a way that has none either.
  if (!is_client_socket_in_view(facts.journey) && !is_dead_end(facts, last)) return Doubt::out_of_sight;
  return Outcome::dropped;
}

// No hook saw it dropped, and none would have seen it leave or wait.
Ending ending_on_standby(const Case& facts) {
  const Journey& journey = facts.journey;
  const Visibility& visibility = facts.visibility;
  if (!visibility.whole_path) return Doubt::hook_missing;
  if (visibility.may_hide_delivery) return Doubt::hook_skipped;
  if (is_client_socket_in_view(journey)) return Outcome::lost;
  if (!journey.reply || journey.protocol == Protocol::udp) return Doubt::out_of_sight;
  // Only TCP's acknowledgement shows that a reply has left for another node.
  return journey.connecting || journey.client_closed ? Outcome::abandoned : Outcome::lost;
}

// Neither end is a socket of this node's kernel, and the hooks between them have gone.
bool may_be_answered_unseen(const Case& facts, const Fate& request) {
  const bool reached_socket =
      request.end == Fate::End::delivered && request.last().handover == Handover::none;
  return facts.visibility.on_standby && !is_client_socket_in_view(facts.journey) && !reached_socket;
}

Ending ending_without_answer(const Case& facts, const Fate& fate) {
  const Journey& journey = facts.journey;
  if (has_client_hung_up(facts, fate)) return Outcome::abandoned;
  // An acknowledgement proves that the request reached the server's socket, wherever that is.
  if (!journey.reply && (fate.end == Fate::End::delivered || journey.acknowledged))
    return may_be_answered_unseen(facts, fate) ? Ending(Doubt::out_of_sight) : Outcome::unanswered;
  if (has_client_pod_gone(facts)) return Outcome::abandoned;
  if (facts.visibility.on_standby && fate.end != Fate::End::dropped && fate.end != Fate::End::delivered)
    return ending_on_standby(facts);
  // The other copy may have brought its client the answer.
  if (facts.visibility.on_standby && is_drop_of_twin(fate.last()) && !is_client_socket_in_view(journey))
    return Doubt::out_of_sight;
  switch (fate.end) {
    case Fate::End::dropped:
      if (!facts.reply_found_client_gone()) return Outcome::dropped;
      return fate.last().time - journey.start > facts.settings.slow ? Outcome::dropped : Outcome::abandoned;
    case Fate::End::left:
      return ending_after_leaving(facts, fate.last());
    case Fate::End::delivered:
      // Only a probe's reply, which came after its client had closed.
      return Outcome::unanswered;
    case Fate::End::waiting:
      if (!facts.visibility.whole_path) return Doubt::hook_missing;
      return facts.visibility.may_hide_transmission ? Ending(Doubt::hook_skipped) : Outcome::dropped;
    case Fate::End::vanished:
      break;
  }
  return ending_after_vanishing(facts, fate.last());
}

}  // namespace

Ending ending_of(const Case& facts) {
  const Journey& journey = facts.journey;
  const Visibility& visibility = facts.visibility;
  if (journey.failed_call && journey.failed_call->leg == Leg::request) return Outcome::not_sent;
  if (journey.garbled) return Outcome::answered;
  if (journey.answered_at) {
    const bool in_good_time = *journey.answered_at - journey.start <= facts.settings.slow;
    // With events lost, a late answer may belong to a retry that was never seen.
    if (!in_good_time && visibility.lost_events) return Doubt::lost_events;
    if (journey.kind != Kind::dns || !journey.client_closed) return Outcome::answered;
    return in_good_time ? Outcome::abandoned : Outcome::dropped;
  }
  const Fate* fate = facts.last_fate();
  if (visibility.lost_events && !(journey.request && is_beyond_doubt(journey))) return Doubt::lost_events;
  if (journey.unreadable) return Doubt::unreadable;
  if (journey.cut_short && visibility.trace_ended) return Doubt::trace_ended;
  if (fate == nullptr) return Doubt::out_of_sight;
  if (journey.cut_short) return Doubt::too_many_open;
  return ending_without_answer(facts, *fate);
}

}  // namespace dnstrace
