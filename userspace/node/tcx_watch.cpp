#include "node/tcx_watch.h"

#include <utility>

#include "base/lists.h"
#include "kernel/bpf_programs.h"

namespace dnstrace {

// Asking every device costs too much to do often. An attachment mostly comes with a new program or link.
bool TcxWatch::sees_new_objects() {
  const auto [program, link] = newest_bpf_objects(last_program_, last_link_);
  const bool is_news = program != last_program_ || link != last_link_;
  last_program_ = program;
  last_link_ = link;
  return is_news;
}

std::vector<TcxWatch::Change> TcxWatch::poll(const Netns& netns, const std::vector<Link>& links, Time now) {
  constexpr Duration kBetweenPolls = 200ms;
  constexpr Duration kBetweenLooks = 5s;
  if (now - kBetweenPolls < polled_at_) return {};
  const Time polled_before = std::exchange(polled_at_, now);
  const auto is_others = [](const std::string& name) { return !name.starts_with("dnstrace_"); };
  const bool is_due =
      !attached_ || (now - kBetweenLooks > looked_at_ &&
                     any_of(*attached_, [&](const auto& entry) { return is_others(entry.second); }));
  if (!sees_new_objects() && !is_due) return {};
  const Time looked_before = std::exchange(looked_at_, now);

  const bool is_first = !attached_;
  auto gone = std::move(attached_).value_or(decltype(attached_)::value_type());
  attached_.emplace();
  std::vector<Change> changes;
  for (const Link& link : links) {
    for (const bool ingress : {true, false}) {
      for (const uint32_t id : tcx_programs(netns, link.ifindex, ingress)) {
        auto known = gone.extract({link.ifindex, ingress, id});
        const std::string& name = (*attached_)[{link.ifindex, ingress, id}] =
            known ? known.mapped() : bpf_program_name(id);
        if (!known && !is_first && is_others(name))
          changes.push_back({link.ifindex, ingress, true, {name, id}, polled_before});
      }
    }
  }
  for (const auto& [place, name] : gone) {
    const auto [ifindex, ingress, id] = place;
    if (is_others(name)) changes.push_back({ifindex, ingress, false, {name, id}, looked_before});
  }
  return changes;
}

}  // namespace dnstrace
