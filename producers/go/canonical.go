package tallystick

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"unicode/utf16"
)

const (
	eventBytes = 1 << 20
	nesting    = 64
)

var (
	errTooBig  = errors.New("it is larger than 1 MiB, which is the limit")
	errTooDeep = errors.New("it holds itself, or is nested more than 64 levels deep")
)

// canonical writes the form that an event's hash is taken of: keys and strings as in RFC 8785, numbers as written.
func canonical(value any) (form []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil { // A value's own marshaller may panic.
			form, err = nil, fmt.Errorf("a value cannot be written as JSON: %v", cause)
		}
	}()
	var out encoder
	if err = out.value(value, 1); err == nil && out.Len() > eventBytes {
		err = errTooBig
	}
	return out.Bytes(), err
}

type encoder struct{ bytes.Buffer }

func (e *encoder) value(value any, depth int) error {
	if e.Len() > eventBytes {
		return errTooBig
	}
	switch v := value.(type) {
	case nil, bool, json.Number:
		return e.scalar(v)
	case *big.Rat:
		places, _ := v.FloatPrec()
		return e.value(v.FloatString(max(places, 18)), depth)
	case json.Marshaler, encoding.TextMarshaler, []byte:
		return e.marshalled(v, depth)
	case error:
		return e.value(v.Error(), depth)
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.String:
		e.text(v.String())
	case v.CanFloat() && !finite(v.Float()):
		e.text(notFinite(v.Float()))
	case v.CanInt() || v.CanUint() || v.CanFloat():
		return e.scalar(value)
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return e.object(v, depth)
	case v.Kind() == reflect.Slice:
		return e.array(v, depth)
	default:
		return e.marshalled(value, depth)
	}
	return nil
}

func (e *encoder) scalar(value any) error {
	text, err := json.Marshal(value)
	e.Write(text)
	return err
}

// marshalled lets encoding/json apply a value's tags and methods, then puts the result in order.
func (e *encoder) marshalled(value any, depth int) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var plain any
	if err := decoder.Decode(&plain); err != nil {
		return err
	}
	return e.value(plain, depth)
}

func (e *encoder) object(object reflect.Value, depth int) error {
	if depth > nesting {
		return errTooDeep
	}
	fields := make(Fields, object.Len())
	for key, value := range object.Seq2() {
		fields[key.String()] = value.Interface()
	}
	e.WriteByte('{')
	for i, key := range slices.SortedFunc(maps.Keys(fields), inUTF16Order) {
		if i > 0 {
			e.WriteByte(',')
		}
		e.text(key)
		e.WriteByte(':')
		if err := e.value(fields[key], depth+1); err != nil {
			return err
		}
	}
	return e.WriteByte('}')
}

func (e *encoder) array(array reflect.Value, depth int) error {
	if depth > nesting {
		return errTooDeep
	}
	e.WriteByte('[')
	for i := range array.Len() {
		if i > 0 {
			e.WriteByte(',')
		}
		if err := e.value(array.Index(i).Interface(), depth+1); err != nil {
			return err
		}
	}
	return e.WriteByte(']')
}

var escapes = map[rune]string{'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// text differs from encoding/json, which also escapes U+2028 and U+2029.
func (e *encoder) text(text string) {
	e.WriteByte('"')
	for _, character := range text {
		if character >= ' ' && character != '"' && character != '\\' {
			e.WriteRune(character)
		} else if escape, short := escapes[character]; short {
			e.WriteString(escape)
		} else {
			fmt.Fprintf(e, `\u%04x`, character)
		}
	}
	e.WriteByte('"')
}

func inUTF16Order(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}

func finite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func notFinite(value float64) string {
	switch {
	case value > 0:
		return "Infinity"
	case value < 0:
		return "-Infinity"
	}
	return "NaN"
}
