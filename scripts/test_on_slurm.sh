#!/usr/bin/env bash
# Starts a one-node Slurm that can reach only loopback, and runs tests/slurm on it.
#
#   sudo apt-get install slurmctld slurmd slurm-client munge iproute2
#   sudo scripts/test_on_slurm.sh .venv/bin/python [pytest's arguments]
#
# It has its own network, host name, process table and settings, so it cannot meet a real cluster,
# and nothing of it outlives the script. It keeps no accounting, as many small clusters do not.
set -euo pipefail

if [ $$ != 1 ]; then
    exec unshare --net --uts --pid --mount-proc --kill-child "$0" "$@"
fi
python=${1:-python3}
root=$(dirname "$0")/..
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm cannot bind while 127.0.0.1 is the only address

export SLURM_CONF=$state/slurm.conf SEEALIKE_TEST_SLURM=1
cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge,cred_expire=5
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MailProg=/bin/true
KillWait=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=work Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
EOF

mungekey --create --keyfile "$state/key"
munged --key-file "$state/key" --socket "$state/munge" --pid-file "$state/munged.pid" \
    --log-file "$state/munged.log" --seed-file "$state/seed"
slurmctld
slurmd
for _ in $(seq 60); do
    [ "$(sinfo --noheader --partition work --format %T)" = idle ] && break
    sleep 0.5
done
sinfo --version
"$python" -m pytest "$root/tests/slurm" "${@:2}" || { tail -n 20 "$state"/slurm*.log; exit 1; }
