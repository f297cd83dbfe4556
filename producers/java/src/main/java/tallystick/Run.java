package tallystick;

import java.math.BigDecimal;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CancellationException;

/** One attempt at a job. It is safe for concurrent use. */
public final class Run implements AutoCloseable {
  static final String HOOK = "tallystick-shutdown";
  private static final Set<String> DECLARATIONS = Set.of("job", "dataset");
  private static final int ERROR_CHARACTERS = 4000;

  private final String id = Instant.now().toString().substring(0, 19).replaceAll("[-:]", "") + "-" + randomName();
  private final String emitter = "java-" + randomName();
  private final String job;
  private final Duration endTimeout;
  private final Warnings warn;
  private final Sender sender;
  private final Thread hook = new Thread(() -> end("aborted", "the JVM shut down first"), HOOK);
  private final Object ending = new Object();
  private long seq;
  private boolean ended;

  Run(Job from) {
    job = from.name;
    endTimeout = from.endTimeout;
    warn = new Warnings(from.log);
    Map<String, String> settings = Map.copyOf(from.settings);
    sender = new Sender(id, warn, from.overdueAfter.dividedBy(4), this::heartbeat);
    Map<String, Object> start = new HashMap<>(from.start);
    start.put("type", "start");
    start.put("parent", Transport.setting(settings, "TALLYSTICK_RUN", null));
    start.put("overdue_after", seconds(from.overdueAfter));
    start.put("lost_after", seconds(from.lostAfter));
    start.values().removeIf(Objects::isNull);
    emit(start);
    sender.start(() -> Transport.open(settings, warn));
    if (from.endOnShutdown) {
      unlessShuttingDown(() -> Runtime.getRuntime().addShutdownHook(hook));
    }
  }

  /** Names the run in the ledger. */
  public String id() {
    return id;
  }

  /** Records a tally at a point where every row was kept. Returns an id for a later step. */
  public String checkpoint(String name, Tally tally) {
    return checkpoint(name, tally, new Step());
  }

  /** Records a tally at a named point. Returns an id for a later step. */
  public String checkpoint(String name, Tally tally, Step step) {
    return checkpoint(name, tally == null ? Figures.given(null, warn) : tally.figures(warn), step);
  }

  /** Records figures from elsewhere at a point where every row was kept. Returns an id for a later step. */
  public String checkpoint(String name, Map<String, ?> measures) {
    return checkpoint(name, measures, new Step());
  }

  /** Records figures from elsewhere: whole numbers, BigDecimal or text. Returns an id for a later step. */
  public String checkpoint(String name, Map<String, ?> measures, Step step) {
    return checkpoint(name, Figures.given(measures, warn), step);
  }

  private String checkpoint(String name, Figures figures, Step step) {
    Map<String, Object> event = new HashMap<>();
    if (step != null) {
      event.putAll(step.fields);
      figures.rounding().putAll(step.rounding);
    }
    event.putAll(figures.grouping());
    event.put("type", "checkpoint");
    event.put("name", name);
    event.put("measures", figures.measures());
    event.put("rounding", figures.rounding().isEmpty() ? null : figures.rounding());
    event.values().removeIf(Objects::isNull);
    return emit(event);
  }

  /** Records the datasets that the run read and wrote, without figures. */
  public void lineage(Collection<String> inputs, Collection<String> outputs) {
    emit(Map.of(
        "type", "lineage",
        "inputs", Objects.requireNonNullElse(inputs, Set.of()),
        "outputs", Objects.requireNonNullElse(outputs, Set.of())));
  }

  /** Records a fact about the run. For each key the last value wins. */
  public void info(String key, Object value) {
    emit(Map.of("type", "info", "values", Collections.singletonMap(key, value)));
  }

  /**
   * Sends an event as it is given, and returns its id.
   * A declaration, such as a job or a dataset, belongs to no run and is not numbered.
   */
  public synchronized String emit(Map<String, ?> event) {
    Map<String, ?> fields = Objects.requireNonNullElse(event, Map.of());
    String type = String.valueOf(fields.get("type"));
    if (ended) {
      warn.once("the run has ended, so an event was not sent; record everything before the end");
    } else if (type.equals("end") || type.equals("heartbeat")) {
      warn.once("emit does not send an end or a heartbeat; the run sends those itself");
    } else if (type.equals("acknowledge") || type.equals("retract")) {
      // A server refuses a whole batch for one of these from a job's token, which would hold up the run.
      warn.once("emit does not acknowledge or retract; use tallystick ack or tallystick retract");
    } else {
      return queue(fields, DECLARATIONS.contains(type) ? Map.of() : next(), false);
    }
    return "";
  }

  /** Ends the run as succeeded, and waits a bounded time for delivery. Only a run's first end counts. */
  public void succeed() {
    end("succeeded", null);
  }

  /** Ends the run as failed, or as aborted if it was interrupted or cancelled, and waits as succeed does. */
  public void fail(Throwable cause) {
    boolean stopped = cause instanceof InterruptedException || cause instanceof CancellationException;
    end(stopped ? "aborted" : "failed", String.valueOf(cause));
  }

  /** Fails a run that has not ended: try-with-resources cannot see an exception, so success has to be said. */
  @Override
  public void close() {
    end("failed", "the run was closed before succeed() was called");
  }

  private void end(String outcome, String error) {
    // A second caller, such as the hook, waits here, so the JVM does not halt in the middle of delivery.
    synchronized (ending) {
      if (queueEnd(outcome, error)) {
        sender.close(endTimeout);
        unlessShuttingDown(() -> Runtime.getRuntime().removeShutdownHook(hook));
      }
    }
  }

  private synchronized boolean queueEnd(String outcome, String error) {
    if (ended) {
      return false;
    }
    ended = true;
    Map<String, Object> envelope = next();
    Map<String, Object> end = new HashMap<>(Map.of("type", "end", "outcome", outcome));
    end.put("emitters", Map.of(emitter, seq));
    if (error != null) {
      end.put("error", error.substring(0, Math.min(error.length(), ERROR_CHARACTERS)));
    }
    queue(end, envelope, true);
    return true;
  }

  private Map<String, Object> next() {
    Map<String, Object> envelope = envelope();
    envelope.put("seq", ++seq);
    return envelope;
  }

  private Map<String, Object> envelope() {
    Map<String, Object> envelope = new HashMap<>(Map.of("run", id, "emitter", emitter));
    envelope.put("job", job);
    return envelope;
  }

  private String queue(Map<String, ?> event, Map<String, ?> envelope, boolean last) {
    Map<String, Object> whole = stamped(event, envelope);
    try {
      sender.add(Canonical.of(whole), last);
    } catch (RuntimeException | StackOverflowError cause) { // A value's own toString may throw.
      warn.once("an event was dropped: " + cause);
    }
    return String.valueOf(whole.get("id"));
  }

  private byte[] heartbeat() {
    return Canonical.of(stamped(Map.of("type", "heartbeat"), envelope()));
  }

  private static Map<String, Object> stamped(Map<String, ?> event, Map<String, ?> envelope) {
    Map<String, Object> whole = new HashMap<>(event);
    whole.putIfAbsent("id", randomName());
    whole.putIfAbsent("time", Instant.now().truncatedTo(ChronoUnit.MICROS).toString());
    whole.putAll(envelope);
    return whole;
  }

  static String randomName() {
    return UUID.randomUUID().toString().replace("-", "").substring(16);
  }

  private static BigDecimal seconds(Duration duration) {
    return BigDecimal.valueOf(duration.toMillis(), 3);
  }

  private static void unlessShuttingDown(Runnable change) {
    try {
      change.run();
    } catch (IllegalStateException shuttingDown) {
      // Hooks cannot change now, and no longer need to.
    }
  }
}
