#!/bin/bash
# MPI's consistency rules on NFS and FUSE. Each mount has its own cache, as if it were on another host.
source "$TERN_SOURCE/test/support/check.sh"
nfs=${TERN_LAB_PACKAGES:-$TERN_SOURCE/build-lab-packages}/nfs
[[ -d $nfs ]] || skip "contrib/lab-setup has not unpacked the NFS server"
[[ ${RDMA_GUEST:-} ]] || skip "it changes /etc and /var, so it runs only in contrib/rdma-guest"
PATH=$nfs/usr/sbin:$nfs/sbin:$PATH:/usr/sbin:/sbin
# Its daemons, mounts and addresses end with the namespaces.
if ((BASHPID != 1)); then
    exec unshare --net --mount --pid --fork --mount-proc --kill-child bash "$0"
fi

ip link set lo up
mount -t tmpfs run /run
mount -t tmpfs srv /srv
cd /srv
mkdir -p /var/lib/nfs/v4recovery /run/rpcbind v4 v3 fuse
touch /var/lib/nfs/{etab,rmtab}
mount -t tmpfs -o size=8m v4 v4
mount -t tmpfs -o size=8m fuse fuse
# Small inodes keep times in whole seconds, which hides most changes from a client of NFSv3.
mke2fs -q -t ext4 -I 128 v3.image 8M &>/dev/null
mount -o loop v3.image v3

mount -t nfsd nfsd /proc/fs/nfsd
getent passwd _rpc >/dev/null || echo _rpc:x:65534:65534::/:/bin/false >>/etc/passwd
rpcbind
exportfs -i -o rw,no_root_squash,no_subtree_check,fsid=0 10.88.0.0/16:/srv/v4
exportfs -i -o rw,no_root_squash,no_subtree_check,fsid=1 10.88.0.0/16:/srv/v3
rpc.mountd --port 20048
rpc.nfsd --grace-time 10 4

# A client of NFS is a network namespace and a host name.
for client in 0 1; do
    net=10.88.$client
    mkdir {v4,v3,fuse}-$client
    ip netns add client$client
    ip -batch - <<<"link add server$client type veth peer name eth0 netns client$client
        addr add $net.1/24 dev server$client
        link set server$client up"
    nsenter --net=/run/netns/client$client unshare --uts sh -ec "hostname client$client
        ip addr add $net.2/24 dev eth0
        ip link set eth0 up
        mount -i -t nfs4 -o vers=4.2,addr=$net.1,clientaddr=$net.2 $net.1:/ v4-$client
        mount -i -t nfs -o vers=3,nolock,addr=$net.1,proto=tcp,mountproto=tcp $net.1:/srv/v3 v3-$client"
    bindfs -o kernel_cache,attr_timeout=600,entry_timeout=600,negative_timeout=600 fuse fuse-$client
done
# The kernel's server threads are in no namespace of processes, and clients need them in order to unmount.
trap 'umount /srv/*-[01]; rpc.nfsd 0' EXIT

# One rank is on the server's host and sees a local file system. NFSv4 comes last, after the server's grace time.
for names in 'fuse fuse fuse-0 fuse-1' 'v3 v3-0 v3-1 v3' 'v4 v4-0 v4-1 v4'; do
    echo "The server's folder, and each rank's: $names"
    read -ra folders <<<"$names"
    mpirun -n 3 --mca btl self,sm "$TERN_TEST_PROGRAMS/mounts.test" "${folders[@]/#//srv/}"
done
