package model

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
)

// PostgreSQL's numeric is a header of four 16-bit words (digit count, weight,
// sign, display scale) and then digits in base 10,000.
const (
	maxWholeDigits = 131072
	maxScale       = 16383
	groupDigits    = 4
	negativeSign   = 0x4000
	numericHeader  = 8
)

// number is the decimal digits × 10^exponent, with no zero at either end of digits.
type number struct {
	negative bool
	digits   []byte
	exponent int
	scale    int // decimals as written
}

func newNumber(negative bool, digits []byte, exponent int) number {
	n := number{negative: negative, scale: max(0, -exponent)}
	digits = bytes.TrimLeft(digits, "0")
	if n.digits = bytes.TrimRight(digits, "0"); len(n.digits) == 0 {
		return number{scale: n.scale}
	}
	n.exponent = exponent + len(digits) - len(n.digits)
	return n
}

// parseNumber takes time in proportion to the text, whatever its exponent.
func parseNumber(text string, scratch []byte) (number, bool) {
	exponent := 0
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		parsed, err := strconv.ParseInt(text[i+1:], 10, 32)
		if err != nil {
			return number{}, false
		}
		text, exponent = text[:i], int(parsed)
	}
	text, negative := strings.CutPrefix(text, "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := append(append(scratch, whole...), fraction...)
	for _, digit := range digits {
		if !isDigit(digit) {
			return number{}, false
		}
	}
	return newNumber(negative, digits, exponent-len(fraction)), len(digits) > 0
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func (n number) equal(other number) bool {
	return n.negative == other.negative && n.exponent == other.exponent && bytes.Equal(n.digits, other.digits)
}

func (n number) fitsNumeric() bool {
	return len(n.digits)+n.exponent <= maxWholeDigits && n.scale <= maxScale
}

func (w *writer) parseNumeric(t *sqlType, text string) error {
	var scratch [40]byte
	n, ok := parseNumber(text, scratch[:0])
	if !ok {
		return invalid(t)
	}
	return w.numeric(t, n)
}

func (w *writer) decimal(t *sqlType, v decimal.Decimal) error {
	var scratch [40]byte
	digits, negative := bytes.CutPrefix(v.Coefficient().Append(scratch[:0], 10), []byte("-"))
	n := newNumber(negative, digits, int(v.Exponent()))
	switch {
	case t.family == numericFamily:
		return w.numeric(t, n)
	case !n.fitsNumeric() || v.Exponent() > maxWholeDigits: // String would spell out every zero
		return outOfRange(t)
	default:
		return w.parse(t, v.String())
	}
}

func (w *writer) numeric(t *sqlType, n number) error {
	switch isZero := len(n.digits) == 0; {
	case t.limit == unlimited && t.canonical:
		n.scale = max(0, -n.exponent)
	case t.limit == unlimited:
	case !isZero && -n.exponent > t.scale:
		return fmt.Errorf("has too many decimals for %s", t.name)
	case !isZero && len(n.digits)+n.exponent > t.limit-t.scale:
		return outOfRange(t)
	default:
		n.scale = max(0, t.scale)
	}
	if !n.fitsNumeric() {
		return outOfRange(t)
	}

	// The groups that hold the first and last digits; >> rounds down.
	first, last := (len(n.digits)+n.exponent-1)>>2, n.exponent>>2
	count, sign := first-last+1, 0
	if len(n.digits) == 0 {
		first, count = 0, 0
	}
	if n.negative {
		sign = negativeSign
	}
	for _, word := range [...]int{count, first, sign, n.scale} {
		w.buf = binary.BigEndian.AppendUint16(w.buf, uint16(word))
	}
	next := len(n.digits) + n.exponent - (first+1)*groupDigits // negative while padding
	for range count {
		var group uint16
		for range groupDigits {
			if group *= 10; next >= 0 && next < len(n.digits) {
				group += uint16(n.digits[next] - '0')
			}
			next++
		}
		w.buf = binary.BigEndian.AppendUint16(w.buf, group)
	}
	return nil
}

// numericText spells a binary numeric as PostgreSQL does.
func numericText(value []byte) string {
	word := func(i int) int { return int(binary.BigEndian.Uint16(value[2*i:])) }
	count, weight, sign, scale := (len(value)-numericHeader)/2, int(int16(word(1))), word(2), word(3)
	if special, ok := map[int]string{0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}[sign]; ok {
		return special
	}
	var digits []byte
	for power := max(weight, 0); -power*groupDigits < scale+groupDigits; power-- {
		group := 0
		if i := weight - power; i >= 0 && i < count {
			group = word(numericHeader/2 + i)
		}
		digits = append(digits, strconv.Itoa(10_000 + group)[1:]...)
	}
	point := (max(weight, 0) + 1) * groupDigits
	text := string(bytes.TrimLeft(digits[:point-1], "0")) + string(digits[point-1])
	if scale > 0 {
		text += "." + string(digits[point:point+scale])
	}
	if sign == negativeSign {
		return "-" + text
	}
	return text
}
