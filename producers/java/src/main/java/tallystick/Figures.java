package tallystick;

import java.math.BigDecimal;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;

/** A checkpoint's measures and, for sums of floats, how far rounding may have moved each; and its groups. */
record Figures(Map<String, Object> measures, Map<String, Object> rounding, Map<String, Object> grouping) {
  /** A float sum below this would need more digits than a value may have. */
  static final double NEGLIGIBLE = 1e-30;

  /** A float sum made elsewhere is trusted to twelve digits, unless its Step says otherwise. */
  private static final double FOREIGN_ROUNDING = 1e-12;

  Figures() {
    this(new HashMap<>(), new HashMap<>(), new HashMap<>());
  }

  static Figures given(Map<String, ?> given, Warnings warn) {
    Figures figures = new Figures();
    if (given != null) {
      given.forEach((name, value) -> figures.put(String.valueOf(name), value, warn));
    }
    return figures;
  }

  static String bound(double size) {
    return String.format(Locale.ROOT, "%.2e", Math.max(size, NEGLIGIBLE));
  }

  private void put(String name, Object value, Warnings warn) {
    if (value == null) {
      warn.once(name + " has no value, so it is left out; a sum over no rows is 0");
    } else if (value instanceof Double || value instanceof Float) {
      double number = ((Number) value).doubleValue();
      measures.put(name, number);
      if (name.matches("(?s)(abs_)?sum\\(.*") && Double.isFinite(number) && number != 0) {
        rounding.put(name, bound(Math.abs(number) * FOREIGN_ROUNDING));
      }
    } else {
      // As text, so that a reader of the raw topic does not pass it through a float.
      measures.put(name, value instanceof BigDecimal ? value.toString() : value);
    }
  }
}
