package tallystick;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class RunTest {
  private final List<Map<String, Object>> events = new CopyOnWriteArrayList<>();
  private HttpServer server;
  private Job job;

  @BeforeEach
  void acceptEverything() throws IOException {
    server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    server.createContext("/", exchange -> {
      for (String line : new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8).split("\n")) {
        events.add(Lossless.parse(line));
      }
      exchange.sendResponseHeaders(202, -1);
      exchange.close();
    });
    server.start();
    job = Job.named("job").url("http://127.0.0.1:" + server.getAddress().getPort()).warnings(message -> {});
  }

  @AfterEach
  void stop() {
    server.stop(0);
  }

  @Test
  void anErrorFailsTheRunAndIsThrownOn() {
    assertThrows(OutOfMemoryError.class, () -> job.run(run -> {
      throw new OutOfMemoryError("heap");
    }));
    assertEquals("failed java.lang.OutOfMemoryError: heap", column("outcome") + " " + column("error"));
  }

  @Test
  void closingFailsARunUnlessItHasSucceeded() {
    try (Run unfinished = job.start(); Run finished = job.start()) {
      unfinished.info("a", 1);
      finished.succeed();
      finished.info("late", 1);
    }
    assertEquals("succeeded failed", column("outcome"));
    assertEquals("{a=1}", column("values"));
  }

  @Test
  void anInterruptedThreadDeliversItsEndAndStaysInterrupted() {
    Run run = job.start();
    Thread.currentThread().interrupt();
    run.fail(new InterruptedException());
    assertTrue(Thread.interrupted());
    assertEquals("aborted", column("outcome"));
  }

  @Test
  void anEventThatCannotBeWrittenLeavesAGap() {
    Map<String, Object> loop = new HashMap<>();
    loop.put("a", loop);
    loop.put("b", loop);
    Object explosive = new Object() {
      @Override
      public String toString() {
        throw new IllegalStateException();
      }
    };
    job.run(run -> List.of(loop, explosive, "x".repeat(1 << 20), Double.NaN).forEach(value -> run.info("a", value)));
    assertEquals("1 5 6", column("seq"));
  }

  @Test
  void eventsFromManyThreadsAreNumberedInOrder() {
    job.run(run -> IntStream.range(0, 200).parallel().forEach(i -> run.checkpoint("c", Map.of("count", i))));
    assertEquals(IntStream.rangeClosed(1, 202).mapToObj(String::valueOf).collect(Collectors.joining(" ")),
        column("seq"));
  }

  private String column(String field) {
    return events.stream().map(event -> event.get(field)).filter(Objects::nonNull).map(Object::toString)
        .collect(Collectors.joining(" "));
  }
}
