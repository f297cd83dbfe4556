package tallystick;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.LocalDate;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.time.temporal.ChronoUnit;
import java.time.temporal.Temporal;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;

/** A tally's rows, by their values in some columns. */
final class Groups {
  private static final int MOST_GROUPS = 5000;

  final Set<String> by = new LinkedHashSet<>();
  final Set<String> partitionBy = new LinkedHashSet<>();
  private final Set<String> seen = new HashSet<>();
  private final Map<List<String>, Tally> found = new LinkedHashMap<>();
  private final String[] measures;
  private String problem;

  Groups(String[] measures) {
    this.measures = measures.clone();
  }

  void add(Map<String, ?> row) {
    if (by.isEmpty() || problem != null) {
      return;
    }
    try {
      List<String> key = new ArrayList<>();
      for (String column : by) {
        if (row.containsKey(column)) {
          seen.add(column);
        }
        key.add(keyText(row.get(column)));
      }
      found.computeIfAbsent(key, unused -> new Tally(measures)).add(row);
      if (found.size() > MOST_GROUPS) {
        problem = "there are more than " + MOST_GROUPS + " groups, which is the limit";
      }
    } catch (RuntimeException cause) {
      problem = String.valueOf(cause.getMessage());
    }
  }

  /**
   * Groups that could not be taken are left out. The ledger then rejects the event, and the run shows a gap:
   * the totals alone would pass for a write of the whole dataset.
   */
  void report(Figures totals, Warnings warn) {
    if (by.isEmpty()) {
      return;
    }
    totals.grouping().put("by", List.copyOf(by));
    totals.grouping().put("partition_by", partitionBy.isEmpty() ? null : List.copyOf(partitionBy));
    String why = problem != null ? problem : by.stream().filter(column -> !found.isEmpty() && !seen.contains(column))
        .findFirst().map(column -> "no row has the column \"" + column + "\"").orElse(null);
    if (why != null) {
      warn.once("the groups cannot be taken, so the checkpoint will be rejected: " + why);
      return;
    }
    List<Map<String, Object>> listed = new ArrayList<>();
    found.forEach((key, tally) -> {
      Figures part = tally.ofPart(totals, warn);
      Map<String, Object> group = new HashMap<>(Map.of("key", key, "measures", part.measures()));
      if (!part.rounding().isEmpty()) {
        group.put("rounding", part.rounding());
      }
      listed.add(group);
    });
    totals.grouping().put("groups", listed);
  }

  /** Spells a value as every other producer does. */
  private static String keyText(Object value) {
    if (value == null) {
      return null;
    } else if (value instanceof Double || value instanceof Float) {
      double number = ((Number) value).doubleValue();
      return Double.isNaN(number) ? null : Fingerprint.decimalText(BigDecimal.valueOf(number));
    } else if (value instanceof BigDecimal decimal) {
      return Fingerprint.decimalText(decimal);
    } else if (value instanceof CharSequence || value instanceof Character || value instanceof UUID
        || value instanceof Boolean || value instanceof LocalDate || value instanceof Long || value instanceof Integer
        || value instanceof Short || value instanceof Byte || value instanceof BigInteger) {
      return value.toString();
    } else if (value instanceof Temporal) {
      var moment = Fingerprint.instantOf(value).truncatedTo(ChronoUnit.MICROS).atOffset(ZoneOffset.UTC);
      return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(moment).replaceFirst("T00:00:00$", "");
    }
    throw new IllegalArgumentException("a value of " + value.getClass() + " cannot be the key of a group");
  }
}
