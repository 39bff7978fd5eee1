import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.util.function.IntSupplier;

/**
 * Stacks WORK SCENE...: reaches spin() in many ways, and prints each way as the JVM sees it.
 *
 * <p>A scene is first run many times with little to do, so that it gets compiled, and then a few times
 * with WORK steps. A line of output is "method:line" for each frame, outermost first.
 */
public class Stacks {
  static int steps;
  static boolean tell;
  static int sink;

  static int spin() {
    if (tell) printStack(Thread.currentThread().getStackTrace());
    long value = sink;
    // A loop over a long keeps its safepoint under every collector.
    for (long step = steps; step != 0; step = step - 1 & Long.MAX_VALUE) value = value * 31 + (value >> 7) + step;
    return sink = (int) value;
  }

  static void printStack(StackTraceElement[] frames) {
    StringBuilder text = new StringBuilder();
    for (int index = frames.length - 1; index > 0; index--) {
      StackTraceElement frame = frames[index];
      text.append(frame.getClassName().split("/")[0]).append('.').append(frame.getMethodName());
      // For a hidden method without lines, Java 8 gives a million plus the bytecode's index.
      int line = frame.getLineNumber();
      text.append(':').append(line < 0 || line >= 1_000_000 ? 0 : line).append(' ');
    }
    System.out.println(text);
  }

  static int down(int depth) {
    return depth == 1 ? spin() : down(depth - 1) + 1;
  }

  static int outer() {
    return middle() + 1;
  }

  static int middle() {
    return inner() + 2;
  }

  static synchronized int inner() {
    return spin() + 3;
  }

  static final MethodHandle OUTER = findOuter();

  static MethodHandle findOuter() {
    try {
      return MethodHandles.lookup().findStatic(Stacks.class, "outer", MethodType.methodType(int.class));
    } catch (ReflectiveOperationException error) {
      throw new AssertionError(error);
    }
  }

  static int throughHandle() {
    try {
      return (int) OUTER.invokeExact();
    } catch (Throwable error) {
      throw new AssertionError(error);
    }
  }

  static int throughLambda() {
    IntSupplier lambda = () -> throughHandle();
    return lambda.getAsInt();
  }

  static native int intoC(int depth);

  static int fromC(int depth) {
    return depth == 0 ? spin() : intoC(depth - 1);
  }

  static class Shape {
    int sides() {
      return 0;
    }
  }

  static class Square extends Shape {
    int sides() {
      return 4;
    }
  }

  static Shape shape = new Shape();

  // Compiled on the assumption that nothing overrides sides(). Loading Square
  // deoptimises each of these frames, which stay on the stack until they are returned to.
  static int assuming(int depth) {
    return shape.sides() + (depth == 0 ? breakAssumption() : assuming(depth - 1));
  }

  static int breakAssumption() {
    if (tell) shape = (Shape) make("Stacks$Square");
    return spin();
  }

  static Object make(String name) {
    try {
      return Class.forName(name).getDeclaredConstructor().newInstance();
    } catch (ReflectiveOperationException error) {
      throw new AssertionError(error);
    }
  }

  // Called too seldom to be compiled, except by on-stack replacement.
  static int longLoop(int work) {
    int sum = 0;
    steps = 100;
    for (int round = 0; round < work / 100; round++) {
      tell = round == 0;
      sum += outer();
    }
    return sum;
  }

  static int play(String scene) {
    switch (scene) {
      case "recursion": return down(1500);
      case "inlining": return outer();
      case "handles": return throughLambda();
      case "jni": return intoC(3);
      case "deoptimisation": return assuming(20);
      default: throw new IllegalArgumentException(scene);
    }
  }

  static void run(String scene, int work) {
    if (scene.equals("jni")) System.load(System.getProperty("library"));
    if (scene.equals("osr")) {
      longLoop(work * 10);
      return;
    }
    int rehearsals = scene.equals("recursion") ? 100 : work / 100;
    for (int round = -rehearsals; round < 10; round++) {
      steps = round < 0 ? 20 : work;
      tell = round == 0;
      play(scene);
    }
  }

  static int afterWaiting(int depth, int work) {
    if (depth > 0) return afterWaiting(depth - 1, work) + 1;
    Thread.yield();
    run("inlining", work);
    return 0;
  }

  static void runOnVirtualThread(int work) throws Exception {
    Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
    Runnable task = () -> {
      run("inlining", work);
      afterWaiting(100, work);
    };
    ((Thread) start.invoke(null, task)).join();
  }

  public static void main(String[] arguments) throws Exception {
    int work = Integer.parseInt(arguments[0]);
    for (int index = 1; index < arguments.length; index++) {
      if (arguments[index].equals("virtual")) runOnVirtualThread(work);
      else if (arguments[index].equals("ready")) System.out.println("ready");
      else run(arguments[index], work);
    }
    // A recorder that is behind can still read this JVM.
    Thread.sleep(700);
  }
}
