package tallystick;

import java.util.HashSet;
import java.util.Set;
import java.util.function.Consumer;

/** Keeps a long outage or a loop from flooding the job's log. */
final class Warnings {
  private static final int MOST = 50;

  private final Consumer<String> log;
  private final Set<String> said = new HashSet<>();

  Warnings(Consumer<String> log) {
    this.log = log;
  }

  synchronized void once(String message) {
    if (said.size() < MOST && said.add(message)) {
      always(message);
    }
  }

  void always(String message) {
    try {
      log.accept("tallystick: " + message);
    } catch (RuntimeException broken) {
      System.err.println("tallystick: " + message);
    }
  }

  static void toSystemLog(String message) {
    // Logging frameworks close in a shutdown hook of their own, which runs beside ours.
    if (Thread.currentThread().getName().equals(Run.HOOK)) {
      System.err.println(message);
    } else {
      System.getLogger("tallystick").log(System.Logger.Level.WARNING, message);
    }
  }
}
