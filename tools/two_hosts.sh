#!/usr/bin/env bash
# Runs a command on the first of two hosts: new network namespaces that reach only each other.
# MPI's launchers then spread their ranks over both, and $JAVELINA_RSH runs a command on either.
set -euo pipefail

if [ "$1" != --inside ]; then
    # When the first process of a PID namespace ends, so do all the others.
    exec unshare --map-root-user --net --uts --pid --mount-proc --kill-child bash "$0" --inside "$@"
fi
shift
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

printf '127.0.0.1 localhost\n192.0.2.1 first\n192.0.2.2 second\n' > "$scratch/hosts"
mount --bind "$scratch/hosts" /etc/hosts
touch "$scratch/net" "$scratch/uts"
unshare --net="$scratch/net" --uts="$scratch/uts" true
trap 'umount "$scratch/net" "$scratch/uts"; rm -r "$scratch"' EXIT
ip link add link0 type veth peer name link0 netns "$scratch/net"

own_devices="mount -t sysfs sysfs /sys" # UCX looks for its interface there.
$own_devices
export JAVELINA_RSH=$scratch/rsh
cat > "$JAVELINA_RSH" << END
#!/bin/sh
host=\$1
shift
[ "\$host" = second ] || exec sh -c "\$*"
exec nsenter --net=$scratch/net --uts=$scratch/uts unshare --mount sh -c "$own_devices && \$*"
END
chmod +x "$JAVELINA_RSH"
for host in 1:first 2:second; do
    "$JAVELINA_RSH" "${host#*:}" "hostname ${host#*:} && ip link set lo up &&" \
        "ip address add 192.0.2.${host%:*}/24 dev link0 && ip link set link0 up"
done

printf 'first\nsecond\n' > "$scratch/machines"
export HYDRA_HOST_FILE=$scratch/machines HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=$JAVELINA_RSH
export OMPI_MCA_orte_default_hostfile=$scratch/machines OMPI_MCA_plm_rsh_agent=$JAVELINA_RSH
# The hosts share a kernel, so the libraries would otherwise choose shared memory.
export UCX_TLS=self,tcp UCX_NET_DEVICES=link0 FI_PROVIDER=tcp FI_TCP_IFACE=link0
# On three ranks, ScaLAPACK hangs in MPICH 5.0.2 if UCX may use only TCP.
export MPIR_CVAR_CH4_NETMOD=ofi
export OMPI_MCA_btl=self,tcp OMPI_MCA_rmaps_base_mapping_policy=node
"$@"
