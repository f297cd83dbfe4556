package tallystick;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.Collections;
import java.util.HexFormat;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

class ConformanceTest {
  static Stream<JsonNode> hashes() throws IOException {
    return kit("hashes");
  }

  static Stream<JsonNode> measures() throws IOException {
    return kit("measures");
  }

  @ParameterizedTest
  @MethodSource
  void hashes(JsonNode vector) throws Exception {
    byte[] form = Canonical.of(Lossless.parse(vector.get("message").asText()));
    assertEquals(vector.get("canonical").asText(), new String(form, StandardCharsets.UTF_8));
    byte[] hash = MessageDigest.getInstance("SHA-256").digest(form);
    assertEquals(vector.get("sha256").asText(), HexFormat.of().formatHex(hash));
  }

  @ParameterizedTest
  @MethodSource
  void measures(JsonNode vector) {
    for (var expected : vector.get("expected").properties()) {
      String name = expected.getKey();
      Tally tally = new Tally(name);
      for (int i = 0; i < vector.path("repeat").asInt(1); i++) {
        vector.get("values").forEach(text -> tally.add(Collections.singletonMap("a", cell(vector, text))));
      }
      Figures figures = tally.figures(new Warnings(message -> {}));
      String got = String.valueOf(figures.measures().get(name));
      String bound = figures.rounding().getOrDefault(name, "0").toString();
      assertTrue(within(got, expected.getValue().asText(), bound), name + " is " + got + " in " + vector);
      assertTrue(within(bound, "0", vector.path("most_rounding").asText("0")), bound + " in " + vector);
    }
  }

  static boolean within(String got, String want, String bound) {
    return got.equals(want)
        || new BigDecimal(got).subtract(new BigDecimal(want)).abs().compareTo(new BigDecimal(bound)) <= 0;
  }

  private static Object cell(JsonNode vector, JsonNode text) {
    return text.isNull() ? null : switch (vector.get("type").asText()) {
      case "integer" -> Long.valueOf(text.asText());
      case "float" -> Double.valueOf(text.asText());
      case "decimal" -> new BigDecimal(text.asText());
      default -> text.asText();
    };
  }

  static Stream<JsonNode> kit(String name) throws IOException {
    File file = new File("../../schemas/conformance", name + ".json");
    return new ObjectMapper().readTree(file).get("cases").valueStream();
  }
}
