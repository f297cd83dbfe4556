package tallystick

import (
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"
)

func fieldOf(kind, text string) (any, error) {
	switch kind {
	case "integer":
		return strconv.ParseInt(text, 10, 64)
	case "decimal":
		return json.Number(text), nil
	case "float":
		return strconv.ParseFloat(text, 64)
	case "boolean":
		return strconv.ParseBool(text)
	case "date":
		return time.Parse(time.DateOnly, text)
	case "timestamp":
		return time.Parse(time.RFC3339, text)
	case "bytes":
		return hex.AppendDecode([]byte{}, []byte(text))
	}
	return text, nil
}

func TestFingerprintVectors(t *testing.T) {
	type vector struct {
		Name, Measure, Expected string
		Types                   []string
		Rows                    [][]*string
	}
	for _, c := range kit[vector](t, "fingerprints") {
		tally := NewTally(c.Measure)
		for _, texts := range c.Rows {
			row := Fields{}
			for i, text := range texts {
				var err error
				if text == nil {
					row["abc"[i:i+1]] = nil
				} else if row["abc"[i:i+1]], err = fieldOf(c.Types[i], *text); err != nil {
					t.Fatal(err)
				}
			}
			tally.Add(row)
		}
		if measures, _, log := measure(tally); measures[c.Measure] != c.Expected {
			t.Errorf("%s: got %v, and logged %q", c.Name, measures, log)
		}
	}
}

func TestAFingerprintFollowsValuesAndNotTypes(t *testing.T) {
	largest := json.Number("18446744073709551615")
	plain, _, _ := measure(tallyOf("fingerprint(a)", 1, 2, 0.5, largest, nil, "a"))
	typed, _, _ := measure(tallyOf("fingerprint(a)", big.NewInt(1), float32(2), big.NewRat(1, 2),
		uint64(math.MaxUint64), (*big.Int)(nil), sql.NullString{String: "a", Valid: true}))
	if plain["fingerprint(a)"] == nil || plain["fingerprint(a)"] != typed["fingerprint(a)"] {
		t.Errorf("got %v and %v", plain, typed)
	}
}

func TestAFingerprintThatCannotBeTakenIsLeftOut(t *testing.T) {
	for cause, tally := range map[string]*Tally{
		"no row has":     tallyOf("fingerprint(a,b)", 1),
		"no agreed text": tallyOf("fingerprint(a)", []int{1}, 2),
	} {
		if measures, _, log := measure(tally); len(measures) != 1 || !strings.Contains(log, cause) {
			t.Errorf("%s: got %v, and logged %q", cause, measures, log)
		}
	}
}
