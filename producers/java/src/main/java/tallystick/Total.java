package tallystick;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.nio.charset.StandardCharsets;
import java.util.regex.Pattern;
import java.util.zip.CRC32;

/** One measure of one column. Its methods throw IllegalArgumentException to say why it cannot be taken. */
final class Total {
  private static final int MOST_DIGITS = 100;
  /** Text is read as Atum reads it. */
  private static final int TEXT_PLACES = 18;
  private static final Pattern NUMBER = Pattern.compile("[+-]?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][+-]?[0-9]{1,3})?");

  private final String function;
  private final boolean absolute;
  private final boolean truncates;
  private BigDecimal exact = BigDecimal.ZERO;
  // Floats are summed by Neumaier's method, so the error does not grow with the number of rows.
  private double floats;
  private double lost;
  private double magnitude;
  private double infinite;
  private long floatRows;
  private boolean added;
  private boolean skipped;

  Total(String function) {
    this.function = function;
    absolute = function.startsWith("abs_");
    truncates = function.endsWith("trunc_sum");
  }

  void add(Object value) {
    boolean isFloat = value instanceof Double || value instanceof Float;
    if (value == null || isFloat && Double.isNaN(((Number) value).doubleValue())) {
      return;
    }
    if (function.equals("count")) {
      addExact(BigDecimal.ONE);
    } else if (function.equals("crc32")) {
      addChecksum(value, isFloat);
    } else if (isFloat) {
      addFloat(((Number) value).doubleValue());
    } else if (value instanceof BigDecimal decimal) {
      addExact(decimal);
    } else if (value instanceof Long || value instanceof Integer) {
      addExact(BigDecimal.valueOf(((Number) value).longValue()));
    } else if (value instanceof CharSequence || value instanceof Number) {
      addText(value.toString().trim());
    } else {
      throw new IllegalArgumentException("a value of " + value.getClass() + " is not a number");
    }
  }

  private void addChecksum(Object value, boolean isFloat) {
    CRC32 checksum = new CRC32();
    if (value instanceof byte[] bytes) {
      checksum.update(bytes);
    } else if (value instanceof CharSequence || value instanceof Boolean || value instanceof Number && !isFloat) {
      checksum.update(value.toString().getBytes(StandardCharsets.UTF_8));
    } else {
      throw new IllegalArgumentException("a value of " + value.getClass() + " has no agreed text to hash");
    }
    addExact(BigDecimal.valueOf(checksum.getValue()));
  }

  private void addText(String text) {
    if (text.length() <= 4 * MOST_DIGITS && NUMBER.matcher(text).matches()) {
      BigDecimal value = new BigDecimal(text);
      addExact(value.scale() > TEXT_PLACES ? value.setScale(TEXT_PLACES, RoundingMode.HALF_UP) : value);
    } else if (!text.isEmpty()) {
      skipped = true;
    }
  }

  private void addExact(BigDecimal value) {
    if (Math.abs((long) value.scale()) > 20 * MOST_DIGITS) { // Aligning it with the sum could fill the heap.
      throw tooLong();
    }
    BigDecimal term = absolute ? value.abs() : value;
    exact = exact.add(truncates ? term.setScale(0, RoundingMode.DOWN) : term);
    added = true;
  }

  private void addFloat(double given) {
    double value = absolute ? Math.abs(given) : given;
    if (Double.isInfinite(value)) {
      infinite += value;
    } else if (truncates) {
      addExact(new BigDecimal(value));
    } else {
      double sum = floats + value;
      lost += Math.abs(floats) >= Math.abs(value) ? floats - sum + value : value - sum + floats;
      floats = sum;
      magnitude += Math.abs(value);
      floatRows++;
      added = true;
    }
  }

  void report(String name, Figures figures, Warnings warn) {
    if (infinite != 0) {
      figures.measures().put(name, Double.toString(infinite));
      return;
    }
    if (skipped && !added) {
      throw new IllegalArgumentException("no value is a number like \"1234.50\"");
    } else if (skipped) {
      warn.once(name + " skips text that is not a number");
    }
    if (magnitude >= 1e99) {
      throw tooLong();
    }
    double sum = floats + lost;
    String value = (Math.abs(sum) < Figures.NEGLIGIBLE ? exact : exact.add(BigDecimal.valueOf(sum))).toPlainString();
    if (value.length() > MOST_DIGITS) {
      throw tooLong();
    }
    figures.measures().put(name, value);
    if (magnitude > 0) {
      figures.rounding().put(name, Figures.bound(floatError()));
    }
  }

  /**
   * Covers reading, summing and printing, and the drift of sums that the job makes of the same values. That drift
   * usually grows with the root of the rows. Its worst case is allowed as far as a lost cent stays visible.
   */
  private double floatError() {
    double unit = magnitude * 0x1p-53;
    return 8 * unit + Math.max(Math.sqrt(floatRows) * unit, Math.min(floatRows * unit, 0.002));
  }

  private static IllegalArgumentException tooLong() {
    return new IllegalArgumentException("it needs more than 100 digits");
  }
}
