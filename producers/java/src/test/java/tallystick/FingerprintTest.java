package tallystick;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.junit.jupiter.api.Test;

class FingerprintTest {
  private final List<String> log = new ArrayList<>();

  @Test
  void vectors() throws IOException {
    for (JsonNode vector : ConformanceTest.kit("fingerprints").toList()) {
      String name = vector.get("measure").asText();
      JsonNode types = vector.get("types");
      Tally tally = new Tally(name);
      for (JsonNode texts : vector.get("rows")) {
        Map<String, Object> row = new HashMap<>();
        for (int i = 0; i < types.size(); i++) {
          row.put("abc".substring(i, i + 1), field(types.get(i).asText(), texts.get(i).textValue()));
        }
        tally.add(row);
      }
      Object found = tally.figures(new Warnings(log::add)).measures().get(name);
      assertEquals(vector.get("expected").asText(), found, vector.get("name").asText());
    }
  }

  @Test
  void itFollowsValuesAndNotTypes() {
    UUID id = new UUID(1, 2);
    Object plain = measure("fingerprint(a)", 1L, 100L, 0.5, id.toString(), LocalDate.EPOCH.plusDays(9));
    assertNotNull(plain);
    assertEquals(plain, measure("fingerprint(a)", BigInteger.ONE, new BigDecimal("1E+2"), 0.5f, id,
        LocalDate.EPOCH.plusDays(9).atStartOfDay()));
  }

  @Test
  void oneThatCannotBeTakenIsLeftOut() {
    assertNull(measure("fingerprint(a,b)", 1));
    assertTrue(log.remove(0).contains("no row has"));
    assertNull(measure("fingerprint(a)", List.of(1), 2));
    assertTrue(log.remove(0).contains("no agreed text"));
  }

  private Object measure(String name, Object... values) {
    Tally tally = new Tally(name);
    for (Object value : values) {
      tally.add(Map.of("a", value));
    }
    return tally.figures(new Warnings(log::add)).measures().get(name);
  }

  private static Object field(String type, String text) {
    return text == null ? null : switch (type) {
      case "integer" -> Long.valueOf(text);
      case "decimal" -> new BigDecimal(text);
      case "float" -> Double.valueOf(text);
      case "boolean" -> Boolean.valueOf(text);
      case "date" -> LocalDate.parse(text);
      case "timestamp" -> OffsetDateTime.parse(text);
      case "bytes" -> HexFormat.of().parseHex(text);
      default -> text;
    };
  }
}
