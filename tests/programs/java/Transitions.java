import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.MessageDigest;
import java.util.Arrays;

/**
 * Runs until it is killed, and spends its time between methods, in prologues, epilogues, adapters, dispatch
 * stubs, intrinsics and the unwinding of exceptions. Below main(), every stack is first, second, third.
 * Prints "ready" and the id of its thread.
 */
public class Transitions {
  interface Step {
    long third(long a, long b, long c, long d, long e, long f, long g, long h);
  }

  static final RuntimeException FAILURE = new RuntimeException();
  static final long[] NUMBERS = new long[64];
  static final byte[] BYTES = new byte[64];
  static MessageDigest digest;

  static class Adds implements Step {
    public long third(long a, long b, long c, long d, long e, long f, long g, long h) {
      return a + h;
    }
  }

  static class Copies implements Step {
    public synchronized long third(long a, long b, long c, long d, long e, long f, long g, long h) {
      return Arrays.copyOf(NUMBERS, (int) (a & 63) + 1)[0];
    }
  }

  static class Computes implements Step {
    public long third(long a, long b, long c, long d, long e, long f, long g, long h) {
      if ((a & 63) == 2) digest.update(BYTES);
      return (long) (Math.sin(a) + Math.pow(1.5, a & 7));
    }
  }

  static class Throws implements Step {
    public long third(long a, long b, long c, long d, long e, long f, long g, long h) {
      if ((a & 127) == 3) throw FAILURE;
      return b;
    }
  }

  static final Step[] STEPS = {new Adds(), new Copies(), new Computes(), new Throws()};

  static long second(long round) {
    return STEPS[(int) (round & 3)].third(round, 1, 2, 3, 4, 5, 6, 7) + 1;
  }

  static long first(long round) {
    try {
      return second(round) + 1;
    } catch (RuntimeException expected) {
      return 0;
    }
  }

  public static void main(String[] arguments) throws Exception {
    digest = MessageDigest.getInstance("SHA-256");
    for (long round = 0; round < 2000; round++) first(round);
    System.out.println("ready");
    System.out.println(Files.readSymbolicLink(Paths.get("/proc/thread-self")).getFileName());
    for (long round = 0; ; round++) first(round);
  }
}
