package tallystick

import (
	"math/big"
	"regexp"
	"strconv"
)

const mostDigits = 100

// decimal is units divided by ten to the power of scale, which is never negative.
type decimal struct {
	units big.Int
	scale int
}

var numberText = regexp.MustCompile(`^([+-]?[0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]{1,3}))?$`)

func (d *decimal) parse(text string) bool {
	parts := numberText.FindStringSubmatch(text)
	if parts == nil || len(text) > 4*mostDigits {
		return false
	}
	if _, ok := d.units.SetString(parts[1]+parts[2], 10); !ok {
		return false
	}
	exponent, _ := strconv.Atoi(parts[3]) // With no exponent it is zero.
	d.scale = len(parts[2]) - exponent
	d.widen(0)
	return true
}

func (d *decimal) widen(scale int) {
	if scale > d.scale {
		d.units.Mul(&d.units, powerOfTen(scale-d.scale))
		d.scale = scale
	}
}

// add may change other's scale.
func (d *decimal) add(other *decimal) {
	d.widen(other.scale)
	other.widen(d.scale)
	d.units.Add(&d.units, &other.units)
}

func (d *decimal) truncate() {
	if d.scale > 0 {
		d.units.Quo(&d.units, powerOfTen(d.scale))
		d.scale = 0
	}
}

// round goes half away from zero.
func (d *decimal) round(scale int) {
	if d.scale > scale {
		half := powerOfTen(d.scale - scale - 1)
		d.units.Add(&d.units, half.Mul(half, big.NewInt(5*int64(d.units.Sign()))))
		d.units.Quo(&d.units, powerOfTen(d.scale-scale))
		d.scale = scale
	}
}

func (d *decimal) String() string {
	return new(big.Rat).SetFrac(&d.units, powerOfTen(d.scale)).FloatString(d.scale)
}

func powerOfTen(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}
