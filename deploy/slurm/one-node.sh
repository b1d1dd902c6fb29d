#!/usr/bin/env bash
# A one-node Slurm on loopback for trying the farm, with its own folder, ports and munge key.
# It runs until it is told to end. Needs root, and Debian's slurm-wlm and munge.
#
#   deploy/slurm/one-node.sh /tmp/slurm &
#   export SLURM_CONF=/tmp/slurm/slurm.conf
set -euo pipefail
folder=$(realpath "${1:?give a new folder}")
mkdir -m 755 "$folder" "$folder/state" "$folder/spool"
read -r controller_port node_port < <(python3 -c '
import socket
print(*(each.getsockname()[1] for each in [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]))')

export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=portfolio
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$folder/munge.sock
SlurmUser=root
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
# Room for two small workers, whatever the machine has.
SlurmdParameters=config_overrides
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=16384
PartitionName=main Nodes=node Default=YES State=UP
CONF

daemons=()
stop() {
    if ((${#daemons[@]} > 1)) && timeout 5 scancel --partition main; then
        for _ in {1..50}; do [[ $(timeout 5 squeue --noheader) ]] && sleep 0.1 || break; done
    fi
    kill "${daemons[@]}" 2>/dev/null || true
    wait
}
trap stop EXIT

# In sessions of their own, so that they outlive a Ctrl-C until the jobs are cancelled.
mungekey --create --keyfile "$folder/munge.key"
setsid munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge.sock" \
    --pid-file "$folder/munged.pid" --seed-file "$folder/munged.seed" 2>"$folder/munged.log" &
daemons+=($!)
until [[ -S $folder/munge.sock ]]; do kill -0 $! && sleep 0.05 || exit 1; done
setsid slurmctld -D >"$folder/slurmctld.log" 2>&1 &
daemons+=($!)
setsid slurmd -D -N node >"$folder/slurmd.log" 2>&1 &
daemons+=($!)
until [[ $(sinfo --noheader --format %t) == idle ]]; do kill -0 "${daemons[@]}" && sleep 0.1 || exit 1; done
echo "Slurm is ready: export SLURM_CONF=$SLURM_CONF"
wait -n
