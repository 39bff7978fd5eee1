import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Runs until it is killed, and has its compiled code call on the JVM all the time: to allocate, to lock, and
 * to raise exceptions. Below main(), every stack is first, second, third. Prints "ready" and the id of its
 * thread.
 */
public class Faults {
  static final int[] ZEROS = new int[4];
  static final Object LOCK = new Object();
  static Object kept;

  static long third(long round, int zero) {
    switch ((int) (round % 5)) {
      case 0: return ZEROS[ZEROS.length + zero];
      case 1: return round / zero;
      case 2: kept = new int[zero - 1]; return 0;
      case 3: kept = new int[2][zero]; return 0;
      default:
        synchronized (LOCK) {
          return LOCK.hashCode();
        }
    }
  }

  static long second(long round) {
    return third(round, ZEROS[0]) + 1;
  }

  static long first(long round) {
    try {
      return second(round) + 1;
    } catch (RuntimeException expected) {
      return 0;
    }
  }

  public static void main(String[] arguments) throws Exception {
    for (long round = 0; round < 2000; round++) first(round);
    System.out.println("ready");
    System.out.println(Files.readSymbolicLink(Paths.get("/proc/thread-self")).getFileName());
    for (long round = 0; ; round++) first(round);
  }
}
