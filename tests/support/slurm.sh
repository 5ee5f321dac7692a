#!/usr/bin/env bash
# A one-node Slurm on loopback, with all its files in DIRECTORY. Needs Debian's slurm-wlm and munge.
#
#   tests/support/slurm.sh start DIRECTORY; export SLURM_CONF=DIRECTORY/slurm.conf
#   tests/support/slurm.sh stop DIRECTORY
set -euo pipefail
mkdir -p "$2"
directory=$(cd "$2" && pwd)
export SLURM_CONF=$directory/slurm.conf PATH=$PATH:/usr/sbin

find_free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# The daemons listen on the address of the host's name, so that must be a loopback address.
run_on_loopback() {
    if [[ $(getent ahostsv4 "$(hostname)") == 127.* ]]; then
        "$@"
    else
        unshare --uts sh -c 'hostname localhost && exec "$@"' - "$@"
    fi
}

start() {
    local host
    host=$(run_on_loopback hostname -s)
    mkdir -p "$directory/state" "$directory/spool"
    cat > "$SLURM_CONF" <<CONF
ClusterName=wxverify
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$(find_free_port)
SlurmdPort=$(find_free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$directory/munge.socket
StateSaveLocation=$directory/state
SlurmdSpoolDir=$directory/spool
SlurmctldPidFile=$directory/slurmctld.pid
SlurmdPidFile=$directory/slurmd.pid
SlurmctldLogFile=$directory/slurmctld.log
SlurmdLogFile=$directory/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node NodeHostname=$host NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=test Nodes=node Default=YES State=UP
CONF
    (umask 077 && head -c 128 /dev/urandom > "$directory/munge.key")
    munged --key-file="$directory/munge.key" --socket="$directory/munge.socket" --pid-file="$directory/munged.pid" \
        --log-file="$directory/munged.log" --seed-file="$directory/munged.seed"
    run_on_loopback slurmctld -c
    run_on_loopback slurmd -N node
    for _ in $(seq 100); do
        [[ $(sinfo --noheader --format=%t) == idle ]] && return
        sleep 0.2
    done
    tail "$directory"/*.log >&2
    return 1
}

stop() {
    if [[ -e $directory/slurmctld.pid ]]; then
        scancel --partition=test || true
        for _ in $(seq 50); do [[ -z $(squeue --noheader) ]] && break || sleep 0.2; done
    fi
    for daemon in slurmd slurmctld munged; do
        if pid=$(cat "$directory/$daemon.pid" 2> /dev/null) && kill "$pid"; then
            for _ in $(seq 100); do [[ $(ps -o stat= -p "$pid") == [^Z]* ]] && sleep 0.1 || break; done
        fi
        rm -f "$directory/$daemon.pid"
    done
}

case $1 in
    start) start ;;
    stop) stop ;;
    *) echo "usage: $0 start|stop DIRECTORY" >&2 && exit 2 ;;
esac
