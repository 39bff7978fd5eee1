#!/bin/sh
# A container without an engine, for the guide. It has the cgroup `billing`, process ids of its own, and a
# program, /run/billing, that the host does not have.
#
#   sudo ./container.sh start PROGRAM [ARGUMENT...]
#   sudo ./container.sh stop
set -eu
cgroup=/sys/fs/cgroup/billing

case ${1:-} in
  start)
    shift
    # A cgroup can be recorded only if it has some controller, as those of real containers do.
    echo +pids >/sys/fs/cgroup/cgroup.subtree_control
    mkdir "$cgroup"
    # Its first line says that the program is in place, or why not.
    { unshare --mount --pid --fork "$0" inside "$@" 2>&1 & } | head -n 1
    ;;
  inside)
    echo 0 >"$cgroup/cgroup.procs"
    mount -t tmpfs none /run
    cp "$2" /run/billing
    shift 2
    echo started
    exec /run/billing "$@" >/dev/null
    ;;
  stop)
    echo 1 >"$cgroup/cgroup.kill"
    while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.1; done
    rmdir "$cgroup"
    ;;
  *)
    echo "usage: $0 start PROGRAM [ARGUMENT...] | stop" >&2
    exit 2
    ;;
esac
