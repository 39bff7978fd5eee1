// Preloaded under a shell that the recorder launched. When the program is done, this ends the shell, and so the
// recording. It keeps the heap there until the recorder has exited, however slowly that reads it.
'use strict';
if (require('worker_threads').isMainThread) process.on('exit', () => {
  process.kill(process.ppid, 'SIGUSR1');
  const never = new Int32Array(new SharedArrayBuffer(4));
  while (require('fs').existsSync(`/proc/${process.env.RECORDER}/exe`)) Atomics.wait(never, 0, 0, 20);
});
