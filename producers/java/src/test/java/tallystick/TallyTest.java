package tallystick;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;

class TallyTest {
  private final List<String> log = new ArrayList<>();
  private final Warnings warn = new Warnings(log::add);

  @Test
  void javaTypesAreMeasured() {
    Figures figures = measure("sum(a)", 1, (short) 2, BigInteger.TEN.pow(20), new BigDecimal("1E+2"), "0.50");
    assertEquals("100000000000000000103.50", figures.measures().get("sum(a)"));
    assertEquals(List.of(), log);
  }

  @Test
  void decimalsAreHashedWithTheirScaleAsAtumDoes() {
    Figures figures = measure("crc32(a)", new BigDecimal("100.120000"), new BigDecimal("200.550000"));
    assertEquals("4651009593", figures.measures().get("crc32(a)"));
  }

  @Test
  void measuresThatCannotBeTakenAreLeftOut() {
    assertLeftOut("takes only", measure("median(a)", 1));
    assertLeftOut("no row has", measure("sum(b)", 1));
    assertLeftOut("LocalDate", measure("sum(a)", 1, LocalDate.EPOCH, 2));
    assertLeftOut("no agreed text", measure("crc32(a)", 1.5));
    assertLeftOut("no value is a number", measure("sum(a)", "1,50"));
    assertLeftOut("100 digits", measure("sum(a)", 1e300));
    assertLeftOut("100 digits", measure("abs_sum(a)", 1, new BigDecimal("1e999999999")));
  }

  @Test
  void floatAggregatesBalanceYetALostCentShows() {
    Object[] rows = Collections.nCopies(1_000_000, 19.99).toArray();
    double naive = 0;
    for (Object row : rows) {
      naive += (double) row;
    }
    Figures figures = measure("sum(a)", rows);
    String bound = (String) figures.rounding().get("sum(a)");
    assertTrue(ConformanceTest.within((String) figures.measures().get("sum(a)"), Double.toString(naive), bound));
    assertTrue(Double.parseDouble(bound) < 0.004);
  }

  @Test
  void onlyAFloatSumFromElsewhereHasRounding() {
    Figures figures = Figures.given(Map.of("sum(a)", 1000.1, "sum(b)", new BigDecimal("1000.1"), "count", 3.0), warn);
    assertEquals(Map.of("sum(a)", "1.00e-09"), figures.rounding());
  }

  private Figures measure(String name, Object... values) {
    Tally tally = new Tally(name);
    for (Object value : values) {
      tally.add(Map.of("a", value));
    }
    return tally.figures(warn);
  }

  private void assertLeftOut(String cause, Figures figures) {
    assertEquals(Set.of("count"), figures.measures().keySet());
    assertTrue(log.remove(0).contains(cause));
  }
}
