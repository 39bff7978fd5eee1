import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.util.function.IntUnaryOperator;

/**
 * Unloading ROUNDS STEPS: loads and unloads two classes in turn. They have the same shape, so each
 * takes the other's place in memory. Only callFirst() runs Tick, and only callSecond() runs Tock.
 */
public class Unloading {
  public static class Tick implements IntUnaryOperator {
    public int applyAsInt(int steps) {
      int value = 0;
      for (int step = 0; step < steps; step++) value = value * 31 + (value >> 7) + step;
      return value;
    }
  }

  public static class Tock implements IntUnaryOperator {
    public int applyAsInt(int steps) {
      int value = 0;
      for (int step = 0; step < steps; step++) value = value * 33 + (value >> 7) + step;
      return value;
    }
  }

  static IntUnaryOperator load(String name) throws Exception {
    try (InputStream file = Unloading.class.getResourceAsStream("Unloading$" + name + ".class")) {
      Class<?> loaded = MethodHandles.lookup().defineHiddenClass(file.readAllBytes(), true).lookupClass();
      return (IntUnaryOperator) loaded.getConstructor().newInstance();
    }
  }

  static void callFirst(IntUnaryOperator tick, int steps) {
    tick.applyAsInt(steps);
  }

  static void callSecond(IntUnaryOperator tock, int steps) {
    tock.applyAsInt(steps);
  }

  public static void main(String[] arguments) throws Exception {
    int steps = Integer.parseInt(arguments[1]);
    for (int round = Integer.parseInt(arguments[0]); round > 0; round--) {
      if (round % 2 == 0) callFirst(load("Tick"), steps);
      else callSecond(load("Tock"), steps);
      System.gc();
    }
    // Long enough for a recorder that is behind to catch up.
    IntUnaryOperator last = load("Tick");
    for (long end = System.nanoTime() + 1_500_000_000L; System.nanoTime() < end; ) callFirst(last, steps);
  }
}
