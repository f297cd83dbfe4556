package tallystick;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/** Delivers a run's events in order from one thread. Heartbeats share it, so none can follow the end. */
final class Sender {
  private static final int QUEUE_BYTES = 16 << 20;
  private static final int BATCH_BYTES = 256 << 10;
  private static final long FIRST_PAUSE_MILLIS = 100;
  private static final long LONGEST_PAUSE_MILLIS = 5000;

  private final String run;
  private final Warnings warn;
  private final Duration every;
  private final Supplier<byte[]> heartbeat;
  private final CompletableFuture<Void> done = new CompletableFuture<>();
  private final Deque<byte[]> queue = new ArrayDeque<>(); // An event stays until it is acknowledged or refused.
  private Thread thread;
  private int bytes;
  private volatile boolean closing;
  private volatile boolean gaveUp;

  Sender(String run, Warnings warn, Duration every, Supplier<byte[]> heartbeat) {
    this.run = run;
    this.warn = warn;
    this.every = every;
    this.heartbeat = heartbeat;
  }

  /** The transport opens on the sender's thread, because a Kafka client looks up host names as it is made. */
  void start(Callable<Transport> open) {
    thread = new Thread(() -> work(open), "tallystick-sender");
    thread.setDaemon(true);
    thread.start();
  }

  synchronized void add(byte[] line, boolean last) {
    if (last || bytes + line.length <= QUEUE_BYTES) {
      queue.add(line);
      bytes += line.length;
      notifyAll();
    } else {
      warn.once("16 MiB of events are waiting, so newer ones are dropped; the ledger will show the gap");
    }
  }

  void close(Duration timeout) {
    synchronized (this) {
      closing = true;
      notifyAll();
    }
    // join ignores an interrupt and keeps its flag, so an interrupted job still delivers its end.
    done.completeOnTimeout(null, timeout.toMillis(), TimeUnit.MILLISECONDS).join();
    gaveUp = true;
    thread.interrupt();
    List<byte[]> left = peek(Integer.MAX_VALUE);
    if (!left.isEmpty()) {
      warn.always(left.size() + " events were not delivered; " + setAside(left));
    }
  }

  private void work(Callable<Transport> open) {
    try (Transport transport = open.call()) {
      deliver(transport);
    } catch (InterruptedException timeIsUp) {
      // close has stopped waiting, and deals with what is left.
    } catch (Exception cause) {
      if (!gaveUp) { // An interrupted Kafka client complains as it closes.
        warn.once("nothing can be sent: " + cause.getMessage());
      }
    } finally {
      done.complete(null);
    }
  }

  private void deliver(Transport transport) throws InterruptedException {
    long pause = FIRST_PAUSE_MILLIS;
    while (!gaveUp) {
      await(() -> closing || !queue.isEmpty(), every.toMillis());
      boolean wasClosing = closing; // Read before the queue, which by then holds the end.
      List<byte[]> batch = peek(BATCH_BYTES);
      if (batch.isEmpty() && wasClosing) {
        return;
      } else if (batch.isEmpty()) {
        attempt(transport, List.of(heartbeat.get()));
      } else if (attempt(transport, batch)) {
        remove(batch.size());
        pause = FIRST_PAUSE_MILLIS;
      } else {
        await(() -> closing != wasClosing, ThreadLocalRandom.current().nextLong(pause / 2, pause));
        pause = closing != wasClosing ? FIRST_PAUSE_MILLIS : Math.min(2 * pause, LONGEST_PAUSE_MILLIS);
      }
    }
  }

  /** Whether the batch is settled. After any other outcome the same bytes go again, and count once. */
  private boolean attempt(Transport transport, List<byte[]> batch) throws InterruptedException {
    try {
      transport.send(run, batch);
      return true;
    } catch (Transport.Refused refused) {
      warn.once("events were refused: " + refused.getMessage());
      return true;
    } catch (IOException | RuntimeException cause) {
      if (!gaveUp) {
        warn.once("cannot deliver events, and will keep trying: " + cause);
      }
      return false;
    }
  }

  private synchronized void await(BooleanSupplier condition, long millis) throws InterruptedException {
    long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
    while (!condition.getAsBoolean() && deadline - System.nanoTime() > 0) {
      TimeUnit.NANOSECONDS.timedWait(this, deadline - System.nanoTime());
    }
  }

  private synchronized List<byte[]> peek(int mostBytes) {
    List<byte[]> batch = new ArrayList<>();
    int size = 0;
    for (byte[] line : queue) {
      size += line.length;
      if (size > mostBytes && !batch.isEmpty()) {
        break;
      }
      batch.add(line);
    }
    return batch;
  }

  private synchronized void remove(int count) {
    for (int i = 0; i < count; i++) {
      bytes -= queue.remove().length;
    }
  }

  /** Saves undelivered events, and says what became of them. */
  private String setAside(List<byte[]> events) {
    try {
      Path file = Files.createTempFile("tallystick-" + run + "-", ".jsonl");
      return "send them with: tallystick emit " + Files.write(file, Transport.jsonLines(events));
    } catch (IOException | RuntimeException cause) {
      return "they are lost: " + cause;
    }
  }
}
