package tallystick;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Measures rows as they pass, in constant memory. It is safe for concurrent use.
 *
 * <p>A measure that cannot be taken is left out with a warning, so the ledger shows it as unchecked.
 */
public final class Tally {
  private static final Pattern NAME =
      Pattern.compile("(?s)(count|crc32|fingerprint|(?:abs_)?(?:trunc_)?sum)\\((.+)\\)");

  private static final class Measure {
    private String name;
    private String column;
    private Total total;
    private Fingerprint fingerprint;
    private boolean seen;
    private String problem;
  }

  private final List<Measure> measures = new ArrayList<>();
  private final Groups groups;
  private long rows;

  /**
   * Counts rows, and takes each of count(c), sum(c), abs_sum(c), trunc_sum(c), abs_trunc_sum(c), crc32(c)
   * and fingerprint(c,…) that is named.
   */
  public Tally(String... names) {
    groups = new Groups(names);
    for (String name : names) {
      Measure measure = new Measure();
      measure.name = String.valueOf(name);
      Matcher parts = NAME.matcher(measure.name);
      if (parts.matches() && parts.group(1).equals("fingerprint")) {
        measure.fingerprint = new Fingerprint(parts.group(2));
      } else if (parts.matches()) {
        measure.total = new Total(parts.group(1));
        measure.column = parts.group(2);
      } else {
        measure.problem = "a Tally takes only counts, sums, crc32 and fingerprints, such as sum(amount)";
      }
      if (!measure.name.equals("count")) {
        measures.add(measure);
      }
    }
  }

  /** Takes the measures for each group of rows too. Call it before the first add. */
  public synchronized Tally by(String... columns) {
    Arrays.stream(columns).map(String::valueOf).forEach(groups.by::add);
    return this;
  }

  /** A by whose groups are the partitions that the checkpoint reads or writes. */
  public synchronized Tally partitionBy(String... columns) {
    Arrays.stream(columns).map(String::valueOf).forEach(groups.partitionBy::add);
    return by(columns);
  }

  /** Measures one row, which needs only the columns that are measured. A value is a number, text or null. */
  public synchronized void add(Map<String, ?> row) {
    rows++;
    groups.add(row == null ? Map.of() : row);
    for (Measure measure : measures) {
      try {
        if (measure.problem == null && measure.fingerprint != null) {
          measure.fingerprint.add(row == null ? Map.of() : row);
        } else if (measure.problem == null && row != null && row.containsKey(measure.column)) {
          measure.seen = true;
          measure.total.add(row.get(measure.column));
        }
      } catch (RuntimeException cause) {
        measure.problem = String.valueOf(cause.getMessage());
      }
    }
  }

  synchronized Figures figures(Warnings warn) {
    Figures figures = new Figures();
    figures.measures().put("count", rows);
    for (Measure measure : measures) {
      String problem = report(measure, rows, figures, warn);
      if (problem != null) {
        warn.once(measure.name + " is left out: " + problem);
      }
    }
    groups.report(figures, warn);
    return figures;
  }

  /** Of a group: the measures that the whole has. Its rows may all lack a column. */
  Figures ofPart(Figures whole, Warnings warn) {
    Figures figures = new Figures();
    figures.measures().put("count", rows);
    for (Measure measure : measures) {
      if (whole.measures().containsKey(measure.name)) {
        report(measure, 0, figures, warn);
      }
    }
    return figures;
  }

  private static String report(Measure measure, long rows, Figures figures, Warnings warn) {
    if (measure.problem != null) {
      return measure.problem;
    }
    if (rows > 0 && measure.total != null && !measure.seen) { // A misspelt column would balance at zero for ever.
      return "no row has that column";
    }
    try {
      if (measure.fingerprint != null) {
        figures.measures().put(measure.name, measure.fingerprint.result(rows));
      } else {
        measure.total.report(measure.name, figures, warn);
      }
      return null;
    } catch (IllegalArgumentException cause) {
      return cause.getMessage();
    }
  }
}
