// Cilium carries pods' traffic with tc programs, whose reasons for a drop only its own tools give.
#include "dataplane/plugin.h"

namespace dnstrace::plugins {
namespace {

class Cilium final : public Plugin {
 public:
  Cilium() : Plugin(Role::network, 20) {}

  std::string recognise(NodeState& /*node*/, const std::vector<Link>& links, Time /*now*/) const override {
    return has_device(links, kHostDevice) ? "Cilium" : "";
  }

  std::optional<Advice> advise(const Trouble& trouble) const override {
    if (trouble.kind != Trouble::Kind::tc_drop || !has_device(trouble.links, kHostDevice))
      return std::nullopt;
    return Advice{.fix =
                      "ask the owner of that program why it drops this traffic; for Cilium, run 'cilium-dbg "
                      "monitor --type drop'"};
  }

  std::string_view note_on(std::string_view cause) const override {
    return cause == "tc-drop" ? "For Cilium's programs, 'cilium-dbg monitor --type drop' gives the reason."
                              : "";
  }

 private:
  static constexpr std::string_view kHostDevice = "cilium_host";
};

}  // namespace

std::unique_ptr<Plugin> cilium() {
  return std::make_unique<Cilium>();
}

}  // namespace dnstrace::plugins
