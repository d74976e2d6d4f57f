"""A real Slurm on loopback, with its own munge, all in one folder.

Each node is a bubblewrap sandbox with its own name, processes, leases and recorded GPUs:

``n1``  has no cgroups. A job could open all of the topology's GPUs, and Slurm's variables name its own.
``n2``  is as a job sees a node with cgroups: only its own GPU opens, and the variables call that one 0.
"""

import getpass
import os
import re
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

from psutil import NoSuchProcess, Process

from airflow_rocprof.core.devices import kfd
from airflow_rocprof.core.process.run import guarded
from tests.live import wait_for
from tests.support import make_sysroot

NODES = ("n1", "n2")
GPU_OF_N2 = 5
PATH = f"{os.environ['PATH']}:/usr/sbin"

CONFIG = """
ClusterName=test
SlurmctldHost=head(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n/spool
SlurmdPidFile={folder}/%n/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=2000
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=300
JobAcctGatherParams=OverMemoryKill
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
EnforcePartLimits=ALL
ReturnToService=2
MessageTimeout=5
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
NodeName=n1 NodeAddr=127.0.0.1 Port={ports[1]} CPUs=4 RealMemory=16000 Gres=gpu:2
NodeName=n2 NodeAddr=127.0.0.1 Port={ports[2]} CPUs=4 RealMemory=16000 Gres=gpu:1
PartitionName=gpu Nodes=n1,n2 Default=YES
PartitionName=short Nodes=n1,n2 MaxTime=12
PartitionName=spot Nodes=n1,n2 PreemptMode=CANCEL
PartitionName=urgent Nodes=n1,n2 PriorityTier=2
PartitionName=paid Nodes=n1,n2 AllowAccounts=physics
"""


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.unshared = folder / "unshared"
        """A folder that the nodes do not see."""
        self.environment = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            # Both are empty on the submitting host, and each node has its own in their place.
            "AIRFLOW__ROCPROF__SYSROOT": str(folder / "sysroot"),
            "AIRFLOW__ROCPROF__LEASE_DIR": str(folder / "leases"),
        }
        self._daemons, self._ports = {}, ExitStack()

    def __enter__(self):
        self._write_files()
        try:
            files = [f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
            self._start("munged", "munged", "-F", "--force", f"--socket={self.folder}/munge.socket", *files)
            wait_for((self.folder / "munge.socket").exists, "munge")
            self.restore()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._daemons)):
            self.stop(name)
        self._ports.close()

    def _reserve_port(self):
        """A socket that never listens keeps the port from chance users, and lets a daemon bind it."""
        holder = self._ports.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def _write_files(self):
        folder = self.folder
        for name in ("state", "sysroot", "leases", "unshared", "dev"):
            (folder / name).mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        ports = [self._reserve_port() for _ in range(3)]
        (folder / "hosts").write_text("127.0.0.1 localhost head n1 n2\n")
        config = CONFIG.format(folder=folder, ports=ports, user=getpass.getuser())
        (folder / "slurm.conf").write_text(config)
        # Slurm sets its variables only for files that are devices.
        (folder / "dev/gpu0").symlink_to("/dev/null")
        (folder / "dev/gpu1").symlink_to("/dev/zero")
        (folder / "gres.conf").write_text(
            f"NodeName=n1 Name=gpu File={folder}/dev/gpu[0-1]\nNodeName=n2 Name=gpu File={folder}/dev/gpu0\n"
        )
        for node in NODES:
            make_sysroot(folder / node / "sysroot")
            (folder / node / "spool").mkdir()
        for place, file in enumerate(self.render_nodes("n2")):
            if place != GPU_OF_N2:
                file.unlink()

    def render_nodes(self, node):
        sysroot = self.folder / node / "sysroot"
        return [kfd.render_node(gpu, sysroot) for gpu in kfd.listed_gpus(sysroot)]

    def _start(self, name, program, *arguments):
        stack, argv = ExitStack(), [shutil.which(program, path=PATH), *arguments]
        log = stack.enter_context((self.folder / f"{name}.log").open("ab"))
        environment = {"PATH": PATH, "SLURM_CONF": self.environment["SLURM_CONF"]}
        stack.enter_context(guarded(argv, grace=5, env=environment, cwd=self.folder, stdout=log, stderr=log))
        self._daemons[name] = stack

    def _start_host(self, name, *arguments):
        """A daemon listens on the address of its host's name, which in here is loopback."""
        processes = ["--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"]
        names = ["--unshare-uts", "--hostname", name, "--ro-bind", self.folder / "hosts", "/etc/hosts"]
        self._start(name, "bwrap", *processes, *names, *arguments)

    def _start_node(self, node):
        own = ["--bind", self.folder / node / "sysroot", self.folder / "sysroot"]
        own += ["--tmpfs", self.folder / "leases", "--tmpfs", self.unshared]
        self._start_host(node, *own, "slurmd", "-D", "-N", node)

    def stop(self, name):
        self._daemons.pop(name).close()

    def crash(self, node):
        """Kill all of a node's processes, and tell the controller, which would take minutes to notice."""
        for process in Process().children(recursive=True):
            with suppress(NoSuchProcess):
                if process.name() == "bwrap" and node in process.cmdline():
                    process.kill()
        self.stop(node)
        self.ask("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=crashed")

    def start_controller(self):
        if "head" not in self._daemons:
            self._start_host("head", "slurmctld", "-D")
        wait_for(lambda: "UP" in self.ask("scontrol", "ping", check=False), "the controller", 60)

    def restore(self):
        """Bring all up, with no jobs."""
        self.start_controller()
        for node in NODES:
            if node not in self._daemons:
                self._start_node(node)
        self.ask("scancel", "--me")
        self.ask("scontrol", "update", "PartitionName=gpu", "State=UP")

        def are_idle():
            states = self.ask("sinfo", "-h", "-N", "-p", "gpu", "-o", "%T").split()
            if any(state.startswith("down") for state in states):
                self.ask("scontrol", "update", "NodeName=n1,n2", "State=RESUME", check=False)
            return states == ["idle", "idle"]

        wait_for(are_idle, "idle nodes", 120)

    def ask(self, *argv, check=True):
        done = subprocess.run(argv, env=os.environ | self.environment, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def jobs(self, field="%i", states="PENDING,RUNNING,COMPLETING"):
        return self.ask("squeue", "-h", "--array", "-t", states, "-o", field).splitlines()

    def submissions(self):
        """How many times ``sbatch`` has reached the controller."""
        return (self.folder / "head.log").read_text().count("_slurm_rpc_submit_batch_job: JobId=")

    def preempt(self):
        """Take every GPU for a moment."""
        for node, gpus in (("n1", 2), ("n2", 1)):
            self.ask(
                "sbatch", "-p", "urgent", "-w", node, f"--gres=gpu:{gpus}", "-o", os.devnull, "--wrap=true"
            )

    def hurry(self, condition):
        """Wait for it, and spare requeued jobs most of the pause in which their credentials expire."""

        def is_met():
            for job, reason in map(str.split, self.jobs("%i %r", states="PENDING")):
                if reason == "BeginTime":
                    time.sleep(2)  # A job that starts again in the second of its end can fail at its launch.
                    self.ask("scontrol", "update", f"JobId={job}", "StartTime=now", check=False)
            return condition()

        wait_for(is_met, "the job to run again")

    def run_out_of_time(self):
        """Bring forward the end of the running job. Slurm looks at limits every 30 seconds."""
        self.ask("scontrol", "update", f"JobId={self.jobs()[0]}", "EndTime=now+2")

    @contextmanager
    def another_model(self, node):
        files = {file: file.read_text() for file in (self.folder / node).rglob("properties")}
        for file, text in files.items():
            file.write_text(re.sub(r"(?m)^device_id \d+", "device_id 29708", text))
        try:
            yield
        finally:
            for file, text in files.items():
                file.write_text(text)
