// The parameters of the system calls.
#pragma once

#include <string_view>

namespace rootward::trace {

// Calls end at semicolons and newlines. Each is its name, or several with slashes, then its parameters, each
// as NAME or NAME:TYPE. A type is one of those in syscalls.cc, or a key in constants.cc. "=x" says that the
// result is an address. A name without a type has the one in kUsualTypes, or else is shown in hex.
constexpr std::string_view kUsualTypes =
    "fd:d oldfd:d newfd:d epfd:d sockfd:d pidfd:d fd_in:d fd_out:d pid:d tid:d tgid:d pgid:d uid:d gid:d "
    "id:d "
    "status:d which:d who:d nfds:d iovcnt:d maxevents:d vlen:d protocol:d timerid:d mqdes:d msqid:d semid:d "
    "shmid:d count:u size:u length:u offset:l dirfd:at olddirfd:at newdirfd:at path:s oldpath:s newpath:s "
    "name:s target:s mode:o sig:signal clockid:clock resource:rlimit";

constexpr std::string_view kSignatures = R"(
read fd buf:out count; write fd buf:in count; pread64 fd buf:out count offset; pwrite64 fd buf:in count offset
readv/writev fd iov iovcnt; preadv/pwritev fd iov iovcnt offset; preadv2/pwritev2 fd iov iovcnt offset high flags:f
open path flags:open mode; openat dirfd path flags:open mode; openat2 dirfd path how size; creat path mode
close/fsync/fdatasync/syncfs/fchdir/dup fd; close_range first:d last:d flags:f
dup2 oldfd newfd; dup3 oldfd newfd flags:fdflags; pipe fds:fds; pipe2 fds:fds flags:fdflags
stat/lstat/statfs path buf; fstat/fstatfs fd buf; newfstatat dirfd path buf flags:atflags
statx dirfd path flags:atflags mask:f buf; ustat dev buf; sysfs option:d arg1 arg2
access path mode:access; faccessat dirfd path mode:access; faccessat2 dirfd path mode:access flags:accessflags
lseek fd offset whence:whence; ioctl fd request:ioctl arg; fcntl fd cmd:fcntl arg; flock fd operation:flock
truncate path length; ftruncate fd length; fallocate fd mode:f offset length; readahead fd offset count
fadvise64 fd offset length advice:fadvise; sync_file_range fd offset length flags:f
sendfile fd_out fd_in offset:x count; splice/copy_file_range fd_in off_in fd_out off_out length flags:f
tee fd_in fd_out length flags:f; vmsplice fd iov iovcnt flags:f
getdents/getdents64 fd dirp count; getcwd buf:out size; chdir/rmdir/unlink/chroot/acct/swapoff/uselib path
mkdir/chmod path mode; mkdirat/fchmodat dirfd path mode; fchmod fd mode; umask mode
rename/link oldpath newpath; renameat olddirfd oldpath newdirfd newpath; unlinkat dirfd path flags:atflags
renameat2 olddirfd oldpath newdirfd newpath flags:rename; linkat olddirfd oldpath newdirfd newpath flags:atflags
symlink target path; symlinkat target dirfd path; readlink path buf:out size; readlinkat dirfd path buf:out size
chown/lchown path uid gid; fchown fd uid gid; fchownat dirfd path uid gid flags:atflags
mknod path mode dev; mknodat dirfd path mode dev; utime/utimes path times; futimesat dirfd path times
utimensat dirfd path times flags:atflags; name_to_handle_at dirfd path handle mount_id flags:atflags
open_by_handle_at dirfd handle flags:open; memfd_create name flags:memfd; memfd_secret flags:fdflags
setxattr/lsetxattr path name value:in size flags:f; fsetxattr fd name value:in size flags:f
getxattr/lgetxattr path name value:out size; fgetxattr fd name value:out size; fremovexattr fd name
listxattr/llistxattr path list:out size; flistxattr fd list:out size; removexattr/lremovexattr path name
inotify_init1/epoll_create1/userfaultfd flags:fdflags; inotify_add_watch fd path mask:f; inotify_rm_watch fd wd:d
fanotify_init flags:f event_flags:open; fanotify_mark fd flags:f mask dirfd path
mount source:s target type:s flags data; umount2 target flags:f; pivot_root new_root:s put_old:s
swapon path flags:f; open_tree/fspick dirfd path flags:f; move_mount olddirfd oldpath newdirfd newpath flags:f
fsopen name flags:f; fsconfig fd cmd:d key:s value aux:d; fsmount fd flags:f attributes:f
mount_setattr dirfd path flags:atflags attr size; quotactl cmd:f special:s id addr; quotactl_fd fd cmd:f id addr

mmap addr length prot:prot flags:map fd offset =x; munmap/mlock/munlock addr length; brk addr =x
mprotect addr length prot:prot; pkey_mprotect addr length prot:prot pkey:d; pkey_alloc flags rights
mremap addr old_size:u new_size:u flags:mremap new_addr =x; msync addr length flags:msync; pkey_free pkey:d
madvise addr length advice:madvise; process_madvise pidfd iov iovcnt advice:madvise flags:f
mincore addr length vec; mlock2 addr length flags:f; mlockall flags:f; membarrier cmd:d flags:f cpu:d
mbind addr length mode:d nodemask maxnode:u flags:f; set_mempolicy mode:d nodemask maxnode:u
get_mempolicy mode:x nodemask maxnode:u addr flags; migrate_pages pid maxnode:u old_nodes new_nodes
move_pages pid count pages nodes status:x flags:f; process_mrelease pidfd flags:f
process_vm_readv/process_vm_writev pid local_iov iovcnt remote_iov remote_iovcnt:u flags
shmget key:f size flags:o; shmat shmid addr flags:f =x; shmdt addr; shmctl shmid cmd:d buf
semget key:f nsems:d flags:o; semop semid ops count; semtimedop semid ops count timeout:time
semctl semid number:d cmd:d arg; msgget key:f flags:o; msgsnd msqid msg size flags:f
msgrcv msqid msg size type:l flags:f; msgctl msqid cmd:d buf; mq_open name flags:open mode attr; mq_unlink name
mq_timedsend mqdes msg:in size priority:d timeout:time; mq_timedreceive mqdes msg:out size priority timeout:time
mq_notify mqdes event; mq_getsetattr mqdes new old

socket domain:family type:socket protocol; socketpair domain:family type:socket protocol fds:fds
connect/bind sockfd addr:sockaddr addrlen:d; listen sockfd backlog:d; shutdown sockfd how:shutdown
accept/getsockname/getpeername sockfd addr addrlen; accept4 sockfd addr addrlen flags:socket
sendto sockfd buf:in size flags:msg addr:sockaddr addrlen:d; recvfrom sockfd buf:out size flags:msg addr addrlen
sendmsg/recvmsg sockfd msg flags:msg; sendmmsg sockfd msgs vlen flags:msg
recvmmsg sockfd msgs vlen flags:msg timeout:time; setsockopt sockfd level:level option:d value length:d
getsockopt sockfd level:level option:d value length:x

poll fds nfds timeout:d; ppoll fds nfds timeout:time sigmask sigsetsize:u
select nfds readfds writefds exceptfds timeout; pselect6 nfds readfds writefds exceptfds timeout:time sigmask
epoll_create size:d; epoll_ctl epfd op:epoll fd event; epoll_wait epfd events maxevents timeout:d
epoll_pwait epfd events maxevents timeout:d sigmask sigsetsize:u; eventfd initval:d; eventfd2 initval:d flags:fdflags
epoll_pwait2 epfd events maxevents timeout:time sigmask sigsetsize:u
futex uaddr op:futex val:d timeout uaddr2 val3:f; futex_waitv waiters count flags:f timeout:time clockid
set_robust_list head size; get_robust_list pid head size:x; set_tid_address tidptr; rseq rseq length flags:f sig:f
io_setup count context; io_destroy context; io_submit context count iocbs; io_cancel context iocb result
io_getevents context least:l most:l events timeout:time; io_pgetevents context least:l most:l events timeout:time sig:x
io_uring_setup entries:d params; io_uring_enter fd to_submit:d min_complete:d flags:f arg size
io_uring_register fd opcode:d arg count:d

nanosleep duration:time remaining; clock_nanosleep clockid flags:timer duration:time remaining
clock_gettime/clock_getres clockid time; clock_settime clockid time:time; clock_adjtime clockid buf
gettimeofday/settimeofday tv tz; time/times/adjtimex/sysinfo/uname buf; alarm seconds:d
getitimer which value; setitimer which new old; timer_create clockid event timerid:x
timer_settime timerid flags:timer new old; timer_gettime timerid value; timer_getoverrun/timer_delete timerid
timerfd_create clockid flags:fdflags; timerfd_settime fd flags:f new old; timerfd_gettime fd value

clone flags:clone stack parent_tid child_tid tls; clone3 args size; unshare flags:clone; setns fd type:clone
execve path argv:argv envp; execveat dirfd path argv:argv envp flags:atflags; exit/exit_group status
wait4 pid wstatus options:wait rusage; waitid idtype:d id info options:wait rusage
kill pid sig; tkill tid sig; tgkill tgid tid sig; pidfd_send_signal pidfd sig info flags:f
pidfd_open pid flags:f; pidfd_getfd pidfd fd flags:f; kcmp pid pid2:d type:d index1 index2
rt_sigaction sig act oldact sigsetsize:u; rt_sigprocmask how:sigmask set oldset sigsetsize:u
rt_sigpending/rt_sigsuspend set sigsetsize:u; rt_sigtimedwait set info timeout:time sigsetsize:u
rt_sigqueueinfo pid sig info; rt_tgsigqueueinfo tgid tid sig info; sigaltstack new old
signalfd fd mask size; signalfd4 fd mask size flags:fdflags
fork/vfork/getpid/getppid/gettid/getuid/geteuid/getgid/getegid/getpgrp/setsid/pause/sync/sched_yield
rt_sigreturn/restart_syscall/munlockall/vhangup/inotify_init
setuid/setfsuid uid; setgid/setfsgid gid; setreuid/setregid real:d effective:d; getpgid/getsid pid
setresuid/setresgid real:d effective:d saved:d; getresuid/getresgid real effective saved; setpgid pid pgid
getgroups/setgroups size:d list; capget/capset header data; personality persona:f
getrlimit/setrlimit resource limit; prlimit64 pid resource new old; getrusage who usage
getpriority/ioprio_get which who; setpriority/ioprio_set which who priority:d; getcpu cpu node
sched_setparam/sched_getparam pid param; sched_setscheduler pid policy:d param; sched_getscheduler pid
sched_get_priority_max/sched_get_priority_min policy:d; sched_rr_get_interval pid interval
sched_setaffinity/sched_getaffinity pid size mask; sched_setattr pid attr flags:f; sched_getattr pid attr size flags:f
prctl option:prctl arg2 arg3 arg4 arg5; arch_prctl code:f addr; ptrace request:l pid addr data
seccomp operation:d flags:f args; bpf cmd:d attr size:d; perf_event_open attr pid cpu:d group_fd:d flags:perf
getrandom buf size flags:random; syslog type:d buf length:d; sethostname/setdomainname name:in length
init_module image length params:s; finit_module fd params:s flags:f; delete_module name flags:f
reboot magic:f magic2:f cmd:f arg; add_key type:s description:s payload size keyring:d
request_key type:s description:s info:s keyring:d; keyctl operation:d arg2 arg3 arg4 arg5
landlock_create_ruleset attr size flags:f; landlock_add_rule fd type:d attr flags:f; landlock_restrict_self fd flags:f
)";

}  // namespace rootward::trace
