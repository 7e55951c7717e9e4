// Package logical spells the numbers that Avro and Kafka Connect use for
// decimals, dates and times.
package logical

import (
	"errors"
	"math/big"
	"time"

	"github.com/shopspring/decimal"
)

var (
	errDecimalRange = errors.New("the decimal is out of range")
	errTimeRange    = errors.New("the time is infinite, or outside the years 1 to 9999")
)

// Decimal spells a big-endian two's complement integer divided by 10^scale.
func Decimal(unscaled []byte, scale int) (string, error) {
	const maxBytes, maxScale = 64 << 10, 150_000 // beyond PostgreSQL's numeric
	if len(unscaled) > maxBytes || scale > maxScale || scale < -maxScale {
		return "", errDecimalRange
	}
	if len(unscaled) == 0 {
		return "", errors.New("the decimal has no bytes")
	}
	n := new(big.Int).SetBytes(unscaled)
	if unscaled[0]&0x80 != 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	return decimal.NewFromBigInt(n, int32(-scale)).StringFixed(int32(max(scale, 0))), nil
}

// Time is n units after the Unix epoch. A unit is a second or less.
func Time(n int64, unit time.Duration) (time.Time, error) {
	const earliest, latest = -62_135_596_800, 253_402_300_799
	perSecond := int64(time.Second / unit)
	t := time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
	if t.Unix() < earliest || t.Unix() > latest {
		return time.Time{}, errTimeRange
	}
	return t, nil
}

// Date spells the day that is a number of days after the Unix epoch.
func Date(days int64) (string, error) {
	const secondsPerDay = 86_400
	if days != int64(int32(days)) {
		return "", errTimeRange
	}
	t, err := Time(days*secondsPerDay, time.Second)
	return t.Format(time.DateOnly), err
}

// Clock spells the time of day that is n units after midnight.
func Clock(n int64, unit time.Duration) (string, error) {
	switch day := int64(24 * time.Hour / unit); {
	case n < 0 || n > day:
		return "", errors.New("the time of day is out of range")
	case n == day:
		return "24:00:00", nil
	}
	return time.Unix(0, n*int64(unit)).UTC().Format("15:04:05.999999999"), nil
}
