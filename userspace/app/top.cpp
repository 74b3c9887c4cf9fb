// `dnstrace top`: runs a session, and draws it between its rounds.
#include <unistd.h>

#include "app/commands.h"
#include "app/results.h"
#include "dataplane/data_plane.h"
#include "output/live_output.h"
#include "session/session.h"
#include "top/view.h"

namespace dnstrace {
namespace {

constexpr Duration kRedrawInterval = 500ms;

void watch(Session& session, const std::string& title, const Board& board, StopSignals& signals) {
  View view;
  Time drawn_at{};
  session.run_while([&](const Session::Round& round) {
    Key key = Screen::take_key();
    if (key == Key::none && round.now - drawn_at < kRedrawInterval) return !signals.take();
    View::Scene scene{
        title,    session.summary(), session.incidents().all(), board, session.tracer().blind_spots().size(),
        round.now};
    for (; key != Key::none; key = Screen::take_key()) {
      if (key == Key::quit) return false;
      view.press(key, scene);
    }
    scene.width = Screen::width();
    scene.height = Screen::height();
    Screen::draw(view.lay_out(scene));
    drawn_at = round.now;
    // With SIGHUP ignored, this is the only sign that the terminal has gone.
    return !signals.take() && isatty(STDIN_FILENO) != 0;
  });
}

}  // namespace

ExitStatus run_top(const Options& options, const Settings& given) {
  Settings settings = given;
  settings.verdicts.all_exchanges = true;
  StopSignals signals;
  auto screen = Screen::open();
  if (!screen) return fail(screen.error(), kBadUsage);
  Screen::draw({{"Attaching the hooks..."}});
  const auto node = LiveNode::open(settings.node_netns, settings.host_root);
  if (!node) return fail(node.error(), kCannotTrace);
  const auto attached = Session::attach(settings, **node);
  if (!attached) return fail(attached.error(), attached.error().is_callers ? kBadUsage : kCannotTrace);
  Session& session = **attached;
  Board board;
  if (const Status status =
          session.go_live({[&](const Exchange& exchange) { board.add(exchange, monotonic_now()); }});
      !status)
    return fail(status.error(), kCannotTrace);

  const std::string data_path = join(detect_data_path(**node, monotonic_now()), ", ");
  watch(session, printable("dnstrace top on " + settings.node_name + " (" + data_path + ")"), board, signals);
  screen->reset();
  if (const Status status = session.finish(std::nullopt); !status) return fail(status.error(), kBadUsage);
  TextPrinter printer(text_settings(options.given, STDOUT_FILENO));
  // A terminal that has hung up is no fault of the trace's.
  write_all(STDOUT_FILENO, printer.summary(session.summary(), monotonic_now()));
  return kDone;
}

}  // namespace dnstrace
