import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import tallystick.Job;
import tallystick.Lossless;
import tallystick.Run;
import tallystick.Step;
import tallystick.Tally;

/** The Java side of the end-to-end tests: Driver SCENARIO JOB [ARGUMENT...] */
public class Driver {
  public static void main(String[] arguments) throws IOException {
    Job.named(arguments[1]).partition(Map.of("day", 1)).code("v1").params(Map.of("full", true))
        .overdueAfter(seconds("OVERDUE_AFTER")).endTimeout(seconds("END_TIMEOUT")).run(run -> {
          switch (arguments[0]) {
            case "steps" -> steps(run, arguments[1]);
            case "groups" -> groups(run);
            case "spans" -> spans(run, arguments[1] + ".topic");
            case "throw" -> throw new IOException("no disk");
            case "idle" -> idle();
            case "busy" -> busy(Path.of(arguments[2]));
            case "flood" -> flood(run);
            case "relay" -> relay(run);
            case "stage" -> stage(run, arguments[2], arguments[3], arguments[4]);
            default -> throw new IllegalArgumentException(arguments[0]);
          }
        });
  }

  static Duration seconds(String variable) {
    return Duration.parse("PT" + System.getenv().getOrDefault(variable, "0") + "S");
  }

  static List<String> input() {
    return new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().toList();
  }

  static void steps(Run run, String job) {
    run.lineage(List.of(job + ".rates"), List.of(job + ".report"));
    run.info("note", "žluť 😀 <b>\n");
    String read = run.checkpoint("read", Map.of("count", 4, "sum(amt)", new BigDecimal("12345678901234567890.10")),
        new Step().frame("f").reads(job + ".in").info(Map.of("k", 1)));
    String rejects = run.checkpoint("rejects", Map.of("count", 1, "sum(amt)", 0.1),
        new Step().frame("f").expect(Step.Expect.SUBSET));
    run.checkpoint("clean", Map.of("count", 3, "sum(amount)", "12345678901234567890"),
        new Step().frame("f").after(read).plus(rejects).renames("sum(amt)", "sum(amount)"));
    run.checkpoint("total", Map.of("sum(amount)", "12345678901234567890.01"),
        new Step().frame("f").keeps("sum(amount)").tolerance("sum(amount)", "0.01").rounding("sum(amount)", "0.001")
            .writes(job + ".out").partition("day=1").version("7"));
    run.checkpoint("log", Map.of("count", 1), new Step().expect(Step.Expect.ANY).appends(job + ".log").shard(1, 1));
  }

  static void groups(Run run) {
    LocalDate day = LocalDate.of(2026, 1, 2);
    List<Map<String, ?>> rows = List.of(
        Map.of("day", day, "k", "EUR", "x", 0.1), Map.of("day", day, "k", "EUR", "x", 0.2), Map.of("day", day),
        Map.of("day", Instant.parse("2026-01-02T00:00:01.5Z"), "k", new BigDecimal("2.50"), "x", 1),
        Map.of("day", Instant.parse("2026-01-02T00:00:00Z"), "k", true, "x", 2));
    Tally all = new Tally("sum(x)", "fingerprint(x)").partitionBy("day").by("k");
    Tally misspelt = new Tally().by("kk");
    Tally many = new Tally().by("n");
    rows.forEach(all::add);
    rows.forEach(misspelt::add);
    for (int n = 0; n <= 5000; n++) {
      many.add(Map.of("n", n));
    }
    run.checkpoint("all", all, new Step().deletes("d"));
    run.checkpoint("none", new Tally().by("k"));
    run.checkpoint("misspelt", misspelt);
    run.checkpoint("many", many);
  }

  /** Loses one record of the second cell. */
  static void spans(Run run, String topic) {
    for (long lost = 0; lost < 2; lost++) {
      long from = lost * Step.GRID;
      long to = from + Step.GRID;
      run.checkpoint("sent", Map.of("count", Step.GRID), new Step().appends(topic).span("t/0", from, to));
      run.checkpoint("stored", Map.of("count", Step.GRID - lost), new Step().reads(topic).span("t/0", from, to));
    }
  }

  static void idle() {
    System.out.println("ready");
    input();
  }

  static void busy(Path until) {
    while (!Files.exists(until)) {
      Thread.onSpinWait();
    }
  }

  static void flood(Run run) {
    for (int i = 0; i < 20; i++) {
      run.info("a", "x".repeat(1_000_000));
    }
    idle();
  }

  static void relay(Run run) throws IOException {
    for (String line : input()) {
      run.emit(Lossless.parse(line));
    }
  }

  /** Copies CSV rows from standard input to standard output, and may lose the second. */
  static void stage(Run run, String source, String target, String fault) throws IOException {
    String[] measures = {"sum(amount)", "sum(weight)", "crc32(name)"};
    Tally read = new Tally(measures);
    Tally written = new Tally(measures);
    List<String> lines = input();
    for (int i = 0; i < lines.size(); i++) {
      String[] cells = lines.get(i).split(",");
      var row = Map.of("name", cells[0], "amount", new BigDecimal(cells[1]), "weight", Double.valueOf(cells[2]));
      read.add(row);
      if (i != 1 || !fault.equals("inside")) {
        written.add(row);
      }
      if (i != 1 || fault.equals("none")) {
        System.out.write((lines.get(i) + "\n").getBytes(StandardCharsets.UTF_8));
      }
    }
    run.checkpoint("read", read, new Step().reads(source));
    run.checkpoint("written", written, new Step().writes(target));
  }
}
