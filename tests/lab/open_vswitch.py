"""A pod of node1 behind a bridge of Open vSwitch, with the kernel's datapath, as Antrea lays it out."""

import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from .cluster import add_netns
from .system import STATE, Skip, inside, ip, run, wait_for

POD, PORT = "ovs-pod", "ovs-port"
GATEWAY_MAC, POD_MAC = "02:00:00:00:0a:01", "02:00:00:00:0a:02"
SOCKET = Path("/var/run/openvswitch/db.sock")


class Switch(ExitStack):
    def start(self, *command: str) -> subprocess.Popen[bytes]:
        with inside("node1"):
            process = subprocess.Popen([*command, "--pidfile", "-vconsole:off", "-vsyslog:off"])
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def __enter__(self) -> "Switch":
        if not shutil.which("ovs-vswitchd"):
            raise Skip("Open vSwitch is not installed")
        database = STATE / "ovs.db"
        for leftover in (database, SOCKET):
            leftover.unlink(missing_ok=True)
        SOCKET.parent.mkdir(exist_ok=True)
        run(None, "modprobe openvswitch")
        run(None, f"ovsdb-tool create {database}")
        self.callback(run, "node1", "ovs-dpctl del-dp ovs-system", check=False)
        self.start("ovsdb-server", str(database), f"--remote=punix:{SOCKET}")
        wait_for(SOCKET.exists, "ovsdb-server")
        self.daemon = self.start("ovs-vswitchd")
        add_netns(POD)
        self.callback(ip, "node1", f"link delete {PORT}\nnetns delete {POD}")
        ip("node1", f"link add {PORT} up type veth peer name eth0 address {POD_MAC} netns {POD}")
        run("node1", f"ovs-vsctl -t 60 init -- add-br br-int -- add-port br-int {PORT} -- add-port br-int antrea-gw0 "
                     f"-- set interface antrea-gw0 type=internal 'mac=\"{GATEWAY_MAC}\"'")
        ip("node1", f"""link set antrea-gw0 up
                        address add 10.244.1.65/26 dev antrea-gw0
                        neighbour add 10.244.1.70 lladdr {POD_MAC} dev antrea-gw0""")
        ip(POD, f"""link set eth0 up
                    address add 10.244.1.70/26 dev eth0
                    neighbour add 10.244.1.65 lladdr {GATEWAY_MAC} dev eth0
                    route add default via 10.244.1.65""")
        return self

    def kill_daemon(self) -> None:
        self.daemon.kill()
        self.daemon.wait()
        run("node1", "ovs-dpctl del-flows")
