package tallystick;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.MathContext;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;

/**
 * The sum of the rows' hashes, modulo a prime, so their order does not matter. Its methods throw
 * IllegalArgumentException to say why it cannot be taken.
 */
final class Fingerprint {
  /** Unsigned, this is 2^64 - 59. */
  private static final long PRIME = -59;
  private static final long DAY_MICROSECONDS = 86_400_000_000L;
  private static final int MOST_PLACES = 2_000;
  private static final MathContext FLOAT_DIGITS = new MathContext(15);

  private final List<String> columns;
  private final Set<String> unseen;
  private MessageDigest md5;
  private long sum;

  Fingerprint(String names) {
    columns = Arrays.stream(names.split(",", -1)).map(String::trim).toList();
    unseen = new LinkedHashSet<>(columns);
  }

  void add(Map<String, ?> row) {
    unseen.removeIf(row::containsKey);
    StringBuilder text = new StringBuilder("v1");
    for (String column : columns) {
      text.append('|').append(fieldText(row.get(column)));
    }
    long hash = ByteBuffer.wrap(digest(text.toString())).order(ByteOrder.LITTLE_ENDIAN).getLong();
    long term = Long.remainderUnsigned(hash, PRIME);
    sum = Long.compareUnsigned(sum, PRIME - term) >= 0 ? sum + term - PRIME : sum + term;
  }

  String result(long rows) {
    if (rows > 0 && !unseen.isEmpty()) {
      throw new IllegalArgumentException("no row has the column \"" + unseen.iterator().next() + "\"");
    }
    return Long.toUnsignedString(sum);
  }

  private byte[] digest(String text) {
    try {
      md5 = md5 == null ? MessageDigest.getInstance("MD5") : md5;
      return md5.digest(text.getBytes(StandardCharsets.UTF_8));
    } catch (NoSuchAlgorithmException cause) {
      throw new IllegalArgumentException("this Java has no MD5", cause);
    }
  }

  /** Spells a value by what it is, whatever its type, as every other producer does. */
  private static String fieldText(Object value) {
    if (value == null) {
      return "~";
    } else if (value instanceof CharSequence || value instanceof Character || value instanceof UUID) {
      return value.toString().getBytes(StandardCharsets.UTF_8).length + ":" + value;
    } else if (value instanceof Long || value instanceof Integer || value instanceof Short || value instanceof Byte
        || value instanceof BigInteger) {
      return value.toString();
    } else if (value instanceof Double || value instanceof Float) {
      return floatText(((Number) value).doubleValue());
    } else if (value instanceof BigDecimal decimal) {
      return decimalText(decimal);
    } else if (value instanceof Boolean flag) {
      return flag ? "1" : "0";
    } else if (value instanceof byte[] bytes) {
      return "x" + HexFormat.of().formatHex(bytes);
    } else if (value instanceof LocalDate day) {
      return Long.toString(day.toEpochDay());
    } else if (value instanceof LocalTime time) {
      return Long.toString(time.toNanoOfDay() / 1_000);
    }
    Instant instant = instantOf(value);
    long moment = Math.multiplyExact(instant.getEpochSecond(), 1_000_000) + instant.getNano() / 1_000;
    return Long.toString(moment % DAY_MICROSECONDS == 0 ? moment / DAY_MICROSECONDS : moment);
  }

  /** The types of java.sql are refused, because they do not say whether the JVM's zone has moved them. */
  static Instant instantOf(Object value) {
    if (value instanceof Instant instant) {
      return instant;
    } else if (value instanceof OffsetDateTime moment) {
      return moment.toInstant();
    } else if (value instanceof ZonedDateTime moment) {
      return moment.toInstant();
    } else if (value instanceof LocalDateTime moment) {
      return moment.toInstant(ZoneOffset.UTC);
    }
    throw new IllegalArgumentException("a value of " + value.getClass() + " has no agreed text to hash");
  }

  private static String floatText(double value) {
    double size = Math.abs(value);
    if (Double.isNaN(value)) {
      return "~";
    } else if (size < 0x1p63 && value == Math.rint(value)) {
      return Long.toString((long) value);
    } else if (size >= 1e-15 && size < 1e15) {
      BigDecimal rounded = new BigDecimal(value, FLOAT_DIGITS);
      if (rounded.doubleValue() == value) {
        return decimalText(rounded);
      }
    }
    return "f" + Double.doubleToLongBits(value);
  }

  static String decimalText(BigDecimal value) {
    if (Math.abs((long) value.scale()) > MOST_PLACES) { // Spelling it out could fill the heap.
      throw new IllegalArgumentException("a value needs more than " + MOST_PLACES + " digits");
    }
    return value.stripTrailingZeros().toPlainString();
  }
}
