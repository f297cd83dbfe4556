package tallystick

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"os"
	"strconv"
	"strings"
	"testing"
)

func kit[Case any](t *testing.T, name string) []Case {
	var vectors struct{ Cases []Case }
	content, err := os.ReadFile("../../schemas/conformance/" + name + ".json")
	if err != nil || json.Unmarshal(content, &vectors) != nil || len(vectors.Cases) == 0 {
		t.Fatalf("cannot read the %s vectors: %v", name, err)
	}
	return vectors.Cases
}

func TestHashVectors(t *testing.T) {
	for _, c := range kit[struct{ Name, Message, Canonical, SHA256 string }](t, "hashes") {
		form, err := canonical(json.RawMessage(c.Message))
		if string(form) != c.Canonical || fmt.Sprintf("%x", sha256.Sum256(form)) != c.SHA256 {
			t.Errorf("%s: got %s (%v), want %s", c.Name, form, err, c.Canonical)
		}
	}
}

type measureCase struct {
	Name, Type   string
	Values       []*string
	Repeat       int
	Expected     map[string]string
	MostRounding string `json:"most_rounding"`
}

func (c measureCase) cell(text *string) any {
	switch {
	case text == nil || c.Type == "text":
		return text
	case c.Type == "integer":
		value, _ := strconv.ParseInt(*text, 10, 64)
		return value
	case c.Type == "float":
		value, _ := strconv.ParseFloat(*text, 64)
		return value
	}
	return rational(*text)
}

func TestMeasureVectors(t *testing.T) {
	for _, c := range kit[measureCase](t, "measures") {
		for name, want := range c.Expected {
			tally := NewTally(name)
			for i := range max(c.Repeat, 1) * len(c.Values) {
				tally.Add(Fields{"a": c.cell(c.Values[i%len(c.Values)])})
			}
			measures, rounding, _ := tally.figures(&warnings{logger: slog.New(slog.DiscardHandler)})
			got := fmt.Sprint(measures[name])
			if !within(got, want, rounding[name]) || !within(rounding[name], "0", c.MostRounding) {
				t.Errorf("%s: %s is %s give or take %q, want %s", c.Name, name, got, rounding[name], want)
			}
		}
	}
}

// rational reads nothing as zero, and gives nil for text that is not a finite number.
func rational(text string) *big.Rat {
	if strings.TrimSpace(text) == "" {
		return new(big.Rat)
	}
	value, _ := new(big.Rat).SetString(text)
	return value
}

func within(got, want, bound string) bool {
	a, b := rational(got), rational(want)
	if a == nil || b == nil {
		return got == want
	}
	return a.Abs(a.Sub(a, b)).Cmp(rational(bound)) <= 0
}
