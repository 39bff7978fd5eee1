import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Prints "ready" and the id of its thread, and waits for a byte of input. Then it begins an endless loop in the
 * interpreter, which the JVM soon replaces with compiled code.
 */
public class Loops {
  static void second() {}

  static void first() {
    for (; ; ) second();
  }

  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    System.out.println(Files.readSymbolicLink(Paths.get("/proc/thread-self")).getFileName());
    System.in.read();
    first();
  }
}
