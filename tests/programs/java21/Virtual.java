import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Virtual MILLISECONDS SCENE...: virtual threads whose stacks are known by construction.
 *
 * <p>The scenes run one after another, each for at least that long. "garbage" and "ready" set something up instead.
 * A printed stack is "method:line" for each frame, outermost first.
 */
public class Virtual {
  static volatile long deadline;
  static volatile Object kept;
  static final AtomicInteger progress = new AtomicInteger();
  static long sink;

  static boolean goesOn() {
    return System.nanoTime() < deadline;
  }

  static int spin(boolean tells, long steps) {
    if (tells) printStack(Thread.currentThread().getStackTrace());
    long value = sink;
    for (long step = steps; step != 0; step = step - 1 & Long.MAX_VALUE) value = value * 31 + (value >> 7) + step;
    return (int) (sink = value);
  }

  static void printStack(StackTraceElement[] frames) {
    StringBuilder text = new StringBuilder();
    for (int index = frames.length - 1; index > 0; index--)
      text.append(frames[index].getClassName().split("/")[0]).append('.').append(frames[index].getMethodName())
          .append(':').append(Math.max(frames[index].getLineNumber(), 0)).append(' ');
    System.out.println(text);
  }

  static int atBottom(boolean tells) {
    LockSupport.parkNanos(1000);
    return spin(tells, 500_000);
  }

  // All of its frames are in one chunk.
  static int down(int depth, boolean tells) {
    return depth == 1 ? atBottom(tells) : down(depth - 1, tells) + 1;
  }

  // It waits on the way down, so its frames are in a chain of chunks. Some arguments go on the stack.
  static int stairs(int depth, boolean tells, long a, long b, long c, long d, long e) {
    if (depth % 10 == 0) Thread.yield();
    return depth == 1 ? atBottom(tells) : stairs(depth - 1, tells, b, c, d, e, a + 1) + (int) e;
  }

  static void recurse(boolean isChain) {
    for (int round = 0; round < 30 || goesOn(); round++) {
      if (isChain) stairs(1500, round == 1, 1, 2, 3, 4, 5);
      else down(1500, round == 1);
    }
  }

  // Two kinds of thread, whose chunks must never be taken for each other's.
  static int left(int depth) {
    if (depth % 50 == 0) Thread.yield();
    return depth == 1 ? onLeft() : left(depth - 1) + 1;
  }

  static int right(int depth) {
    if (depth % 50 == 0) Thread.yield();
    return depth == 1 ? onRight() : right(depth - 1) + 2;
  }

  static int onLeft() {
    return spin(false, 2_000_000);
  }

  static int onRight() {
    return spin(false, 2_000_000);
  }

  // It does little but freeze and thaw.
  static int rung(int depth, Object lock) {
    return depth == 1 ? onLastRung(lock) : rung(depth - 1, lock) + 1;
  }

  static int onLastRung(Object lock) {
    for (int turn = 0; turn < 20; turn++) {
      if (lock == null) Thread.yield();
      else contend(lock);
    }
    return 0;
  }

  static void contend(Object lock) {
    synchronized (lock) {
      Thread.yield();
    }
  }

  static void fetch(CountDownLatch end) {
    try {
      end.await();
    } catch (InterruptedException error) {
      throw new AssertionError(error);
    }
  }

  static int nest(int depth, CountDownLatch end) {
    if (depth % 100 == 0) Thread.yield();
    if (depth > 1) return nest(depth - 1, end) + 1;
    fetch(end);
    return 0;
  }

  static void inNoContainer(CountDownLatch end) {
    nest(1500, end);
  }

  static void inExecutor(CountDownLatch end) {
    fetch(end);
  }

  static void inPool(CountDownLatch end) {
    fetch(end);
  }

  static void inScope(CountDownLatch end) {
    fetch(end);
  }

  static void atMonitor(Object lock) {
    synchronized (lock) {
      sink++;
    }
  }

  static void inWait(Object lock) {
    synchronized (lock) {
      try {
        lock.wait();
      } catch (InterruptedException error) {
        throw new AssertionError(error);
      }
    }
  }

  // StructuredTaskScope is a preview, whose interface differs between releases.
  static void forkInScope(int count, CountDownLatch end) {
    try {
      Class<?> type = Class.forName("java.util.concurrent.StructuredTaskScope");
      Object scope = type.isInterface() ? type.getMethod("open").invoke(null) : type.getConstructor().newInstance();
      for (int index = 0; index < count; index++)
        type.getMethod("fork", java.util.concurrent.Callable.class)
            .invoke(scope, Executors.callable(() -> inScope(end)));
      type.getMethod("join").invoke(scope);
    } catch (ReflectiveOperationException error) {
      throw new AssertionError(error);
    }
  }

  // Starts threads that wait until the program ends.
  static void park(int inExecutor) throws InterruptedException {
    CountDownLatch never = new CountDownLatch(1);
    Thread.startVirtualThread(() -> inNoContainer(never));
    var executor = Executors.newVirtualThreadPerTaskExecutor();
    for (int index = 0; index < inExecutor; index++) executor.execute(() -> inExecutor(never));
    var pool = Executors.newFixedThreadPool(3, Thread.ofVirtual().factory());
    for (int index = 0; index < 3; index++) pool.execute(() -> inPool(never));
    Thread.startVirtualThread(() -> forkInScope(5, never));
    if (Runtime.version().feature() >= 24) {  // Until then, a monitor pins its thread to the carrier.
      Object held = new Object();
      CountDownLatch isHeld = new CountDownLatch(1);
      Thread.startVirtualThread(() -> {
        synchronized (held) {
          isHeld.countDown();
          fetch(never);
        }
      });
      isHeld.await();
      settle(Thread.startVirtualThread(() -> atMonitor(held)));
      settle(Thread.startVirtualThread(() -> inWait(new Object())));
    }
    while (waiting(never) < inExecutor + 9 + (Runtime.version().feature() >= 24 ? 1 : 0)) Thread.sleep(5);
  }

  static void settle(Thread thread) throws InterruptedException {
    while (thread.getState() == Thread.State.RUNNABLE) Thread.sleep(1);
  }

  static int waiting(CountDownLatch latch) {
    try {
      var field = CountDownLatch.class.getDeclaredField("sync");
      field.setAccessible(true);
      return ((java.util.concurrent.locks.AbstractQueuedSynchronizer) field.get(latch)).getQueueLength();
    } catch (ReflectiveOperationException error) {
      throw new AssertionError(error);
    }
  }

  // Keeps the collector moving objects.
  static void makeGarbage() {
    for (int round = 0; ; round++) {
      for (int index = 0; index < 2000; index++) kept = new byte[500];
      if (round % 16 == 15) {
        System.gc();
        progress.incrementAndGet();
      }
      LockSupport.parkNanos(5_000_000);
    }
  }

  static void repeat(int threads, int fewestRounds, Runnable... tasks) throws InterruptedException {
    List<Thread> started = new ArrayList<>();
    for (int index = 0; index < threads; index++) {
      Runnable task = tasks[index % tasks.length];
      started.add(Thread.startVirtualThread(() -> {
        for (int round = 0; round < fewestRounds || goesOn(); round++) {
          task.run();
          progress.incrementAndGet();
        }
      }));
    }
    for (Thread thread : started) thread.join();
  }

  // Reads a number, and says when so many more rounds or collections are done. A busy machine draws that out.
  static void answer() {
    int goal = new java.util.Scanner(System.in).nextInt() + progress.get();
    while (progress.get() < goal) LockSupport.parkNanos(10_000_000);
    System.out.println("done");
  }

  public static void main(String[] arguments) throws Exception {
    Object lock = new Object();
    for (int index = 1; index < arguments.length; index++) {
      deadline = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000;
      switch (arguments[index]) {
        case "garbage" -> Thread.ofPlatform().daemon().start(Virtual::makeGarbage);
        case "ready" -> {
          Thread.ofPlatform().daemon().start(Virtual::answer);
          System.out.println("ready");
        }
        case "park" -> park(20);
        case "crowd" -> park(20_000);
        case "idle" -> Thread.sleep(Long.parseLong(arguments[0]));
        case "chunk" -> Thread.startVirtualThread(() -> recurse(false)).join();
        case "chain" -> Thread.startVirtualThread(() -> recurse(true)).join();
        case "sides" -> repeat(8, 10, () -> left(300), () -> right(200));
        case "yields" -> repeat(1, 1000, () -> rung(100, null));
        case "monitors" -> repeat(3, 300, () -> rung(100, lock));
        default -> throw new IllegalArgumentException(arguments[index]);
      }
    }
    // A recorder that is behind can still read this JVM.
    Thread.sleep(300);
  }
}
