package tallystick

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"
)

func measure(figures Figures) (measures Fields, rounding map[string]string, log string) {
	var out bytes.Buffer
	measures, rounding, _ = figures.figures(&warnings{logger: slog.New(slog.NewTextHandler(&out, nil))})
	return measures, rounding, out.String()
}

func tallyOf(name string, values ...any) *Tally {
	tally := NewTally(name)
	for _, value := range values {
		tally.Add(Fields{"a": value})
	}
	return tally
}

func TestGoTypesAreMeasured(t *testing.T) {
	type cents int32
	seven := 7
	measures, _, log := measure(tallyOf("sum(a)", cents(1), &seven, (*int)(nil), uint64(math.MaxUint64),
		sql.NullInt64{}, sql.NullString{String: "0.5", Valid: true}, []byte("0.25"), json.Number("2"), big.NewInt(-10)))
	if measures["sum(a)"] != "18446744073709551615.75" || log != "" {
		t.Errorf("got %v, and logged %q", measures, log)
	}
}

func TestAMeasureThatCannotBeTakenIsLeftOut(t *testing.T) {
	for cause, figures := range map[string]Figures{
		"takes only":            tallyOf("median(a)", 1),
		"no row has":            tallyOf("sum(b)", 1),
		"time.Time":             tallyOf("sum(a)", 1, time.Now(), 2),
		"no agreed text":        tallyOf("crc32(a)", 1.5),
		"no value is a number":  tallyOf("sum(a)", "1,50"),
		"more than 100 digits":  tallyOf("sum(a)", 1e300),
		"a sum over no rows is": Measures{"count": 0, "sum(a)": sql.NullFloat64{}},
	} {
		if measures, _, log := measure(figures); len(measures) != 1 || !strings.Contains(log, cause) {
			t.Errorf("%s: got %v, and logged %q", cause, measures, log)
		}
	}
}

func TestAFloatAggregateBalancesYetALostCentShows(t *testing.T) {
	rows, naive := NewTally("sum(a)"), 0.0
	for range 1_000_000 {
		rows.Add(Fields{"a": 19.99})
		naive += 19.99
	}
	measures, rounding, _ := measure(rows)
	sum, bound := measures["sum(a)"].(string), rounding["sum(a)"]
	if !within(sum, fmt.Sprint(naive), bound) || !within(bound, "0", "0.004") {
		t.Errorf("%s give or take %s, against %v", sum, bound, naive)
	}
}

func TestOnlyAFloatSumFromElsewhereHasRounding(t *testing.T) {
	_, rounding, _ := measure(Measures{"sum(a)": 1000.1, "sum(b)": "1000.1", "count": 3.0})
	if fmt.Sprint(rounding) != "map[sum(a):1.00e-09]" {
		t.Errorf("got %v", rounding)
	}
}
