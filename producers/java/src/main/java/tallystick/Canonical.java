package tallystick;

import java.lang.reflect.Array;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** The form that an event's hash is taken of: keys and strings as in RFC 8785, numbers as written. */
final class Canonical {
  private static final int EVENT_BYTES = 1 << 20;
  private static final int NESTING = 64;
  private static final Pattern NUMBER = Pattern.compile("-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][+-]?[0-9]+)?");

  private final StringBuilder out = new StringBuilder();

  private Canonical() {}

  /** Throws IllegalArgumentException for a value beyond the limits of an event. */
  static byte[] of(Object value) {
    Canonical writer = new Canonical();
    writer.value(value, 1);
    byte[] form = writer.out.toString().getBytes(StandardCharsets.UTF_8);
    checkSize(form.length);
    return form;
  }

  private void value(Object value, int depth) {
    checkSize(out.length());
    if (value instanceof Map<?, ?> map) {
      object(map, depth);
    } else if (value instanceof Collection<?> items) {
      array(items, depth);
    } else if (value != null && value.getClass().isArray()) {
      array(IntStream.range(0, Array.getLength(value)).mapToObj(i -> Array.get(value, i)).toList(), depth);
    } else if (value == null || value instanceof Boolean || isJsonNumber(value)) {
      out.append(value);
    } else {
      text(value.toString());
    }
  }

  private static boolean isJsonNumber(Object value) {
    return value instanceof Number && NUMBER.matcher(value.toString()).matches();
  }

  private void object(Map<?, ?> map, int depth) {
    checkDepth(depth);
    Map<String, Object> sorted = new TreeMap<>(); // Strings compare by UTF-16 code unit, as the RFC asks.
    map.forEach((key, value) -> sorted.put(String.valueOf(key), value));
    String separator = "";
    out.append('{');
    for (Map.Entry<String, Object> field : sorted.entrySet()) {
      out.append(separator);
      text(field.getKey());
      out.append(':');
      value(field.getValue(), depth + 1);
      separator = ",";
    }
    out.append('}');
  }

  private void array(Collection<?> items, int depth) {
    checkDepth(depth);
    String separator = "";
    out.append('[');
    for (Object item : items) {
      out.append(separator);
      value(item, depth + 1);
      separator = ",";
    }
    out.append(']');
  }

  private void text(String text) {
    out.append('"');
    for (int i = 0; i < text.length(); i++) {
      char character = text.charAt(i);
      switch (character) {
        case '"', '\\' -> out.append('\\').append(character);
        case '\b' -> out.append("\\b");
        case '\f' -> out.append("\\f");
        case '\n' -> out.append("\\n");
        case '\r' -> out.append("\\r");
        case '\t' -> out.append("\\t");
        default -> {
          if (character < ' ') {
            out.append(String.format("\\u%04x", (int) character));
          } else {
            out.append(character);
          }
        }
      }
    }
    out.append('"');
  }

  private static void checkSize(int size) {
    if (size > EVENT_BYTES) {
      throw new IllegalArgumentException("it is larger than 1 MiB, which is the limit");
    }
  }

  private static void checkDepth(int depth) {
    if (depth > NESTING) {
      throw new IllegalArgumentException("it holds itself, or is nested more than 64 levels deep");
    }
  }
}
