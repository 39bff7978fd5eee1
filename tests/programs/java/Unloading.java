import java.lang.invoke.MethodHandles;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Paths;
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

  static Class<?> defineHidden(byte[] bytes) throws Exception {
    Object options = Array.newInstance(Class.forName("java.lang.invoke.MethodHandles$Lookup$ClassOption"), 0);
    Object lookup = MethodHandles.Lookup.class
        .getMethod("defineHiddenClass", byte[].class, boolean.class, options.getClass())
        .invoke(MethodHandles.lookup(), bytes, true, options);
    return ((MethodHandles.Lookup) lookup).lookupClass();
  }

  static Class<?> defineAnonymous(byte[] bytes) throws Exception {
    Field unsafe = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
    unsafe.setAccessible(true);
    return (Class<?>) unsafe.getType()
        .getMethod("defineAnonymousClass", Class.class, byte[].class, Object[].class)
        .invoke(unsafe.get(null), Unloading.class, bytes, null);
  }

  static IntUnaryOperator load(String name) throws Exception {
    byte[] bytes = Files.readAllBytes(Paths.get(Unloading.class.getResource("Unloading$" + name + ".class").toURI()));
    boolean canHide = Double.parseDouble(System.getProperty("java.specification.version")) >= 15;
    return (IntUnaryOperator) (canHide ? defineHidden(bytes) : defineAnonymous(bytes)).getConstructor().newInstance();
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
