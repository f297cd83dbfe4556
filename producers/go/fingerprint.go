package tallystick

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"
	"time"
)

const (
	fingerprintPrime = math.MaxUint64 - 58
	dayMicroseconds  = 86_400_000_000
)

// fingerprint is the sum of the rows' hashes, modulo a prime, so their order does not matter.
type fingerprint struct {
	columns []string
	seen    []bool
	problem error
	sum     uint64
	text    []byte
}

func newFingerprint(columns string) *fingerprint {
	f := &fingerprint{}
	for _, column := range strings.Split(columns, ",") {
		f.columns, f.seen = append(f.columns, strings.TrimSpace(column)), append(f.seen, false)
	}
	return f
}

func (f *fingerprint) add(row Fields) (err error) {
	f.text = append(f.text[:0], "v1"...)
	for i, column := range f.columns {
		value, present := row[column]
		f.seen[i] = f.seen[i] || present
		if f.text, err = appendField(append(f.text, '|'), value); err != nil {
			return err
		}
	}
	digest := md5.Sum(f.text)
	sum, carry := bits.Add64(f.sum, binary.LittleEndian.Uint64(digest[:]), 0)
	f.sum = bits.Rem64(carry, sum, fingerprintPrime)
	return nil
}

func (f *fingerprint) result(rows int64) (string, error) {
	if f.problem != nil {
		return "", f.problem
	}
	for i, column := range f.columns {
		if rows > 0 && !f.seen[i] {
			return "", fmt.Errorf("no row has the column %q", column)
		}
	}
	return strconv.FormatUint(f.sum, 10), nil
}

// appendField spells a value by what it is, whatever its type, as every other producer does.
func appendField(text []byte, value any) ([]byte, error) {
	reduced := plain(value)
	switch value.(type) {
	case uint, uint64, *big.Int:
		if number, ok := reduced.(string); ok {
			reduced = digits(number)
		}
	}
	switch v := reduced.(type) {
	case nil:
		return append(text, '~'), nil
	case string:
		return append(append(strconv.AppendInt(text, int64(len(v)), 10), ':'), v...), nil
	case int64:
		return strconv.AppendInt(text, v, 10), nil
	case bool:
		if v {
			return append(text, '1'), nil
		}
		return append(text, '0'), nil
	case float64:
		return appendFloat(text, v), nil
	case digits:
		if number, ok := shortest(string(v)); ok {
			return append(text, number...), nil
		}
		return appendField(text, string(v)) // A UUID type looks like a decimal type from outside.
	case []byte:
		return hex.AppendEncode(append(text, 'x'), v), nil
	case time.Time:
		moment := v.UnixMicro()
		if moment%dayMicroseconds == 0 {
			moment /= dayMicroseconds
		}
		return strconv.AppendInt(text, moment, 10), nil
	}
	return text, fmt.Errorf("a value of type %T has no agreed text to hash", value)
}

func appendFloat(text []byte, value float64) []byte {
	size := math.Abs(value)
	if math.IsNaN(value) {
		return append(text, '~')
	}
	if size < 0x1p63 && value == math.Trunc(value) {
		return strconv.AppendInt(text, int64(value), 10)
	}
	if size >= 1e-15 && size < 1e15 {
		if read, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 14, 64), 64); read == value {
			return strconv.AppendFloat(text, value, 'f', -1, 64)
		}
	}
	return strconv.AppendInt(append(text, 'f'), int64(math.Float64bits(value)), 10)
}

// shortest spells a number with no exponent and no trailing zeros.
func shortest(text string) (string, bool) {
	var number decimal
	if !number.parse(text) {
		return "", false
	}
	if text = number.String(); strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text, true
}
