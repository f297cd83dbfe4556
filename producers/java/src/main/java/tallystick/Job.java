package tallystick;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;

/** Describes a job and where its events go, and starts runs of it. What is not set comes from the environment. */
public final class Job {
  /** A run's work, which may throw. */
  @FunctionalInterface
  public interface Work<E extends Exception> {
    /** Does the work. */
    void accept(Run run) throws E;
  }

  final String name;
  final Map<String, String> settings = new HashMap<>(System.getenv());
  final Map<String, Object> start = new HashMap<>();
  Duration overdueAfter = Duration.ofMinutes(1);
  Duration lostAfter = Duration.ofHours(1);
  Duration endTimeout = Duration.ofSeconds(10);
  boolean endOnShutdown = true;
  Consumer<String> log = Warnings::toSystemLog;

  private Job(String name) {
    this.name = name;
  }

  /** Describes the job with this name. */
  public static Job named(String name) {
    return new Job(name);
  }

  /** Replaces TALLYSTICK_URL. */
  public Job url(String url) {
    return setting("TALLYSTICK_URL", url);
  }

  /** Replaces an environment variable, such as TALLYSTICK_TOKEN, for this job alone. */
  public Job setting(String variable, String value) {
    if (value != null) {
      settings.put(variable, value);
    }
    return this;
  }

  /** The run that started this one. Default: TALLYSTICK_RUN. */
  public Job parent(String run) {
    return setting("TALLYSTICK_RUN", run);
  }

  /** Text, or a map of keys and values. */
  public Job partition(Object partition) {
    start.put("partition", partition);
    return this;
  }

  /** Any text that changes with the code. */
  public Job code(String code) {
    start.put("code", code);
    return this;
  }

  /** The run's parameters. */
  public Job params(Map<String, ?> params) {
    start.put("params", params);
    return this;
  }

  /** The silence after which a run is overdue. Default: a minute. A heartbeat goes four times as often. */
  public Job overdueAfter(Duration silence) {
    overdueAfter = positiveOr(silence, overdueAfter);
    return this;
  }

  /** The silence after which a run is lost. Default: an hour. */
  public Job lostAfter(Duration silence) {
    lostAfter = positiveOr(silence, lostAfter);
    return this;
  }

  /** The longest that the end of a run waits for delivery. Default: ten seconds. */
  public Job endTimeout(Duration timeout) {
    endTimeout = positiveOr(timeout, endTimeout);
    return this;
  }

  /** Whether shutting the JVM down aborts an open run. Turn it off if your own hook lets the work finish. */
  public Job endOnShutdown(boolean on) {
    endOnShutdown = on;
    return this;
  }

  /** Sends warnings here, in place of the system logger. */
  public Job warnings(Consumer<String> receiver) {
    log = receiver;
    return this;
  }

  /** Runs the work as one run, and ends that run however the work ends. What the work throws is thrown on. */
  public <E extends Exception> void run(Work<E> work) throws E {
    Run run = start();
    try {
      work.accept(run);
    } catch (Throwable cause) {
      run.fail(cause);
      throw cause;
    }
    run.succeed();
  }

  /** Begins a run, which the caller must end. */
  public Run start() {
    return new Run(this);
  }

  private static Duration positiveOr(Duration value, Duration fallback) {
    return value == null || value.isNegative() || value.isZero() ? fallback : value;
  }
}
