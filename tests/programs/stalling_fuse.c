// stalling_fuse FOLDER FILE COMMAND...: runs the command while FOLDER/served is a FUSE copy of FILE.
// The server answers no request of a process named rootward once ./stall exists. To be run under
// unshare --mount.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static int device;
static char request[1 << 18] __attribute__((aligned(8)));
static char data[1 << 20];

static void reply(const struct fuse_in_header* to, int error, const void* body, size_t size) {
  struct fuse_out_header header = {.len = sizeof header + size, .error = -error, .unique = to->unique};
  const struct iovec parts[] = {{&header, sizeof header}, {(void*)body, size}};
  if (writev(device, parts, 2) < 0 && errno != ENOENT) _exit(1);
}

static int is_ignored(unsigned pid) {
  char path[64];
  char name[16] = "";
  snprintf(path, sizeof path, "/proc/%u/comm", pid);
  const int comm = open(path, O_RDONLY);
  const int is_recorder = read(comm, name, sizeof name) > 0 && strncmp(name, "rootward", 8) == 0;
  close(comm);
  return is_recorder && access("stall", F_OK) == 0;
}

static void serve(int file) {
  const struct fuse_attr folder = {.ino = 1, .mode = S_IFDIR | 0755, .nlink = 1};
  const struct fuse_attr served = {
      .ino = 2, .size = lseek(file, 0, SEEK_END), .mode = S_IFREG | 0755, .nlink = 1};
  const struct fuse_in_header* in = (void*)request;
  while (read(device, request, sizeof request) > 0) {
    const struct fuse_read_in* range = (const void*)(in + 1);
    if (in->opcode == FUSE_FORGET || in->opcode == FUSE_BATCH_FORGET || in->opcode == FUSE_INTERRUPT ||
        is_ignored(in->pid))
      continue;
    if (in->opcode == FUSE_INIT)
      reply(in, 0, &(struct fuse_init_out){.major = 7, .minor = 31, .max_write = 4096},
            sizeof(struct fuse_init_out));
    else if (in->opcode == FUSE_LOOKUP && strcmp((const char*)(in + 1), "served") == 0)
      reply(in, 0, &(struct fuse_entry_out){.nodeid = 2, .attr = served}, sizeof(struct fuse_entry_out));
    else if (in->opcode == FUSE_GETATTR)
      reply(in, 0, &(struct fuse_attr_out){.attr = in->nodeid == 1 ? folder : served},
            sizeof(struct fuse_attr_out));
    else if (in->opcode == FUSE_OPEN)
      reply(in, 0, &(struct fuse_open_out){.open_flags = FOPEN_KEEP_CACHE}, sizeof(struct fuse_open_out));
    else if (in->opcode == FUSE_STATFS)
      reply(in, 0, &(struct fuse_statfs_out){.st.namelen = 255}, sizeof(struct fuse_statfs_out));
    else if (in->opcode == FUSE_READ)
      reply(in, 0, data, pread(file, data, range->size, (off_t)range->offset));
    else
      reply(in, in->opcode == FUSE_LOOKUP ? ENOENT : ENOSYS, NULL, 0);
  }
}

int main(int count, char** arguments) {
  char options[128];
  device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
  snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
  if (count < 4 || mount("stalling", arguments[1], "fuse", 0, options) != 0) {
    perror("mount");
    return 1;
  }
  if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    serve(open(arguments[2], O_RDONLY));
    return 0;
  }
  close(device);
  const pid_t command = fork();
  if (command == 0) return execvp(arguments[3], arguments + 3);
  int status = 0;
  waitpid(command, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
